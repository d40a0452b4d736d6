//! A run as the database holds it.

use jiff::Timestamp;
use tekrun_engine::{Run, reason};
use tekrun_model::{Kind, Metadata, PipelineRun, PipelineSpec, Shared, TaskRun};

/// The pipeline in a run's spec, and the one in its status.
///
/// Neither changes once it is there, and they may be far larger than all that does. Kept in the
/// object, they would make a run's cost grow with the square of its tasks.
pub(super) type Pipelines = [Option<Shared<PipelineSpec>>; 2];

/// A run, ready to be written from another thread.
#[derive(Debug)]
pub(crate) struct Row {
    pub(super) uid: String,
    pub(super) parent: Option<String>,
    pub(super) session: String,
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) done: bool,
    /// The JSON of the run without its `pipelines`.
    pub(super) object: Result<String, String>,
    pub(super) pipelines: Pipelines,
}

impl Row {
    pub(crate) fn new(session: &str, run: &Run) -> Self {
        let (object, pipelines) = match run {
            Run::Pipeline(run) => {
                let mut run = run.clone();
                let pipelines = [run.spec.pipeline_spec.take(), run.status.pipeline_spec.take()];
                (serde_json::to_string(&run), pipelines)
            }
            _ => (serde_json::to_string(run), Pipelines::default()),
        };
        let metadata = run.metadata();
        let owner = metadata.owner_references.iter().flatten().next();
        Self {
            uid: metadata.uid().to_owned(),
            parent: owner.map(|owner| owner.uid.clone()),
            session: session.to_owned(),
            kind: run.kind(),
            name: metadata.name().to_owned(),
            done: run.status().is_done(),
            object: object.map_err(|error| error.to_string()),
            pipelines,
        }
    }
}

/// The run that a [`Row`] was made of.
pub(super) fn read(
    kind: &str,
    object: &str,
    [written, resolved]: [Option<&str>; 2],
) -> serde_json::Result<Run> {
    if kind == "TaskRun" {
        return serde_json::from_str::<TaskRun>(object).map(Run::from);
    }
    let mut run: PipelineRun = serde_json::from_str(object)?;
    run.spec.pipeline_spec = written.map(serde_json::from_str).transpose()?;
    run.status.pipeline_spec = resolved.map(serde_json::from_str).transpose()?;
    Ok(run.into())
}

/// What stands in for a run that [`read`] has failed on.
pub(super) fn damaged(kind: &str, name: &str, uid: &str, message: String, at: Timestamp) -> Run {
    let mut run = match kind {
        "TaskRun" => Run::from(TaskRun::default()),
        _ => Run::from(PipelineRun::default()),
    };
    (run.metadata_mut().name, run.metadata_mut().uid) = (Some(name.into()), Some(uid.into()));
    run.fail(reason::DAMAGED, message, at);
    run
}
