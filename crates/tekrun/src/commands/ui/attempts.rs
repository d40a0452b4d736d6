//! The attempts of a TaskRun, as the web view shows them.

use jiff::Timestamp;
use tekrun_engine::labels::status::{NODE, PLATFORM};
use tekrun_engine::{Run, Status};
use tekrun_model::{PipelineTask, SidecarState, StepState, TaskRun, TaskRunStatus};
use tekrun_ui::{self as ui, Mark, Period};

use super::description::{diagnosis, source, status};
use crate::term::text;
use crate::view::forest::Forest;
use crate::view::row::{Row, Subject};

pub(super) fn of(run: &TaskRun, task: Option<&PipelineTask>, now: Timestamp) -> Vec<ui::Attempt> {
    let all = run.status.attempts();
    all.map(|attempt| one(attempt, task, now)).collect()
}

/// An attempt is judged as a run of its own would be, and a sidecar as a step would be.
fn one(attempt: &TaskRunStatus, task: Option<&PipelineTask>, now: Timestamp) -> ui::Attempt {
    let containers = attempt.steps.iter().cloned().chain(attempt.sidecars.iter().map(as_step));
    let containers = Vec::from_iter(containers);
    let mut run = TaskRun::new(Default::default(), Default::default());
    (run.status.conditions, run.status.steps) = (attempt.conditions.clone(), containers.clone());
    let forest = Forest::from_iter([Run::from(run)]);
    let root = &forest.entries()[0];
    let mut rows = forest.rows(root);
    let whole = Row { subject: Subject::Run(&root.run, task), ..rows.remove(0) };

    let mut steps: Vec<_> = containers.iter().zip(&rows).map(|it| container(it, now)).collect();
    let sidecars = steps.split_off(attempt.steps.len());
    // Those after the step that ended the attempt have times, but never ran.
    let goes_on = |it: &&mut ui::Container| !matches!(it.status.mark, Mark::Failed | Mark::Stopped);
    steps.iter_mut().skip_while(goes_on).skip(1).for_each(|step| step.period = None);
    let [node, platform] = [NODE, PLATFORM].map(|key| attempt.annotations.get(key).cloned());
    // On a cluster the platform is that of the node.
    let node = node.or(platform.as_ref().map(|_| "this machine".to_owned()));
    ui::Attempt {
        status: status(whole.state()),
        period: attempt
            .started()
            .map(|start| Period { start, end: attempt.ended().unwrap_or(now) }),
        node: node.unwrap_or_default(),
        platform: platform.unwrap_or_default(),
        pod: attempt.pod_name.clone(),
        diagnosis: diagnosis(&whole),
        steps,
        sidecars,
    }
}

fn as_step(sidecar: &SidecarState) -> StepState {
    let SidecarState { name, container, image_id, waiting, running, terminated } = sidecar.clone();
    let termination_reason = terminated.as_ref().map(|it| it.reason.clone()).unwrap_or_default();
    let rest = StepState::default();
    StepState {
        name,
        container,
        image_id,
        waiting,
        running,
        terminated,
        termination_reason,
        ..rest
    }
}

fn container((state, row): (&StepState, &Row<'_>), now: Timestamp) -> ui::Container {
    let status = status(row.state());
    let times = match (&state.running, &state.terminated) {
        _ if status.mark == Mark::Skipped => None,
        (Some(running), _) => running.started_at.zip(Some(now)),
        (_, ended) => ended.as_ref().and_then(|it| it.started_at.zip(it.finished_at)),
    };
    let remarks = row.remarks().into_iter().filter(|remark| remark != status.word);
    ui::Container {
        name: text::line(&state.name),
        id: state.container.clone(),
        status,
        remark: Vec::from_iter(remarks).join(", "),
        period: times.map(|(start, end)| Period { start, end }),
        image: state.image_id.clone(),
        source: source(state.provenance.as_ref()),
    }
}
