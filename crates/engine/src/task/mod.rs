//! The life of a TaskRun: one pod for each attempt, until one succeeds or none is left.

mod credentials;
mod deferral;
mod dependencies;
mod disposal;
mod guarantees;
mod observed;
mod outputs;
mod plan;
mod pod_rules;
mod resolve;
mod result_size;
pub(crate) mod retry;
mod setback;
mod status;
mod step_action;
mod visit;
mod workspaces;

use jiff::Timestamp;
use tekrun_model::{Metadata, TaskRun, TaskRunRequest, Verdict};

pub use deferral::deferral;
pub(crate) use dependencies::{PodDependencies, dependencies};
pub use disposal::{Disposal, disposal};
pub use observed::{Observed, Obstacle, Progress, Setback, Site};
pub(crate) use outputs::merge as merge_artifacts;
pub use plan::{
    INIT_CONTAINER, INTERNAL_VOLUME, Plan, PlannedStep, needs_head_start, script_file,
    sidecar_command,
};
pub use resolve::check;
pub(crate) use resolve::context;
pub use result_size::too_large_for_tekton;
pub use setback::{await_reference, hold_back};
pub(crate) use status::cut_short;
pub use status::is_on_its_way;
pub use visit::{Earlier, stopping_step, visit};

use crate::invalid::Origin;
use crate::reason::task as reason;
use crate::run::{Mark, deadline, record_source};
use crate::{Catalog, Invalid, Settings, Status, names};

/// What a driver is to do once it has stored the run.
///
/// Any pod of the run other than `status.podName`, and every pod of a run that is done, is to stop.
/// On a cluster, [`disposal`] says how.
#[derive(Debug, Default)]
pub struct Decision {
    /// The pod of a new attempt.
    pub start: Option<Plan>,
    /// When to ask again, even if nothing is observed.
    pub wake_at: Option<Timestamp>,
}

/// Brings a TaskRun up to date with what has been seen of its pod, and decides what comes next.
///
/// What was observed of an earlier attempt's pod is ignored.
pub fn advance(
    run: &mut TaskRun,
    catalog: &Catalog,
    settings: &Settings,
    observed: Option<&Observed>,
    now: Timestamp,
) -> Decision {
    let mut wake_at = review(run, settings, observed, now);
    while needs_pod(run) {
        match begin_attempt(run, catalog, settings, now) {
            Ok(plan) => return Decision { start: Some(plan), wake_at },
            Err(invalid) => {
                run.status.mark(Verdict::Failed, invalid.reason, invalid.to_string(), now)
            }
        }
        retry::begin_next(run);
        wake_at = review(run, settings, None, now);
    }
    Decision { start: None, wake_at }
}

/// The part of [`advance`] that needs no catalog. It gives when to ask again.
///
/// A driver that has to fetch objects does so only if the run then [`needs_pod`].
pub fn review(
    run: &mut TaskRun,
    settings: &Settings,
    observed: Option<&Observed>,
    now: Timestamp,
) -> Option<Timestamp> {
    while !run.status.is_done() {
        let observed = observed.filter(|observed| observed.pod == run.status.pod_name);
        let end_of_patience = review_attempt(run, settings, observed, now);
        if !run.status.is_done() {
            let timeout = deadline(run.status.start_time, run.spec.timeout);
            return end_of_patience.into_iter().chain(timeout).min();
        }
        retry::begin_next(run);
    }
    None
}

/// Whether an attempt is under way that has no pod yet.
pub fn needs_pod(run: &TaskRun) -> bool {
    !run.status.is_done() && run.status.start_time.is_some() && run.status.pod_name.is_empty()
}

fn review_attempt(
    run: &mut TaskRun,
    settings: &Settings,
    observed: Option<&Observed>,
    now: Timestamp,
) -> Option<Timestamp> {
    if run.spec.status == Some(TaskRunRequest::Pending) && run.status.start_time.is_none() {
        let message = format!("TaskRun {:?} is pending", run.metadata.name());
        run.status.mark(Verdict::Open, reason::HELD, message, now);
        return None;
    }
    run.status.start_time.get_or_insert(now);
    if let Some(observed) = observed {
        status::update(run, observed, now);
    }
    if run.status.is_done() {
        return None;
    }
    if let Some((reason, message)) = reason_to_stop(run, now) {
        cut_short(&mut run.status, reason, message, now);
        return None;
    }
    setback::bear(&mut run.status, observed?.setback.as_ref()?, settings, now)
}

fn reason_to_stop(run: &TaskRun, now: Timestamp) -> Option<(&'static str, String)> {
    let name = run.metadata.name();
    if run.spec.status == Some(TaskRunRequest::Cancelled) {
        let message = format!("TaskRun {name:?} was cancelled. {}", run.spec.status_message);
        return Some((reason::CANCELLED, message.trim_end().to_owned()));
    }
    deadline(run.status.start_time, run.spec.timeout).filter(|deadline| now >= *deadline)?;
    let timeout = run.spec.timeout?.to_string();
    Some((reason::TIMED_OUT, format!("TaskRun {name:?} failed to finish within {timeout:?}")))
}

fn begin_attempt(
    run: &mut TaskRun,
    catalog: &Catalog,
    settings: &Settings,
    now: Timestamp,
) -> Result<Plan, Invalid> {
    run.status.provenance = settings.features.provenance();
    let resolved = resolve::resolve(run, catalog, &settings.defaults)?;
    resolved.label(&mut run.metadata);
    record_source(&mut run.status.provenance, resolved.found.as_ref().and_then(|it| it.source));
    let step_sources = resolved.step_sources.clone();
    run.status.task_spec = Some(resolved.spec.clone());
    Origin::run().check(reason::VALIDATION_FAILED, retry::infra_retries(run).err())?;
    guarantees::check(run, catalog, settings)?;
    let (attempts, replaced) = (run.status.retries_status.len(), retry::replacements(&run.status));
    let pod = names::pod(run.metadata.name(), attempts, replaced);
    let plan = plan::plan(run, resolved, catalog, settings, pod)?;
    status::begin(&mut run.status, &plan, now);
    for (step, source) in run.status.steps.iter_mut().zip(step_sources) {
        record_source(&mut step.provenance, source);
    }
    Ok(plan)
}
