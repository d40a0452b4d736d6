//! The life of a TaskRun: one pod for each attempt, until one succeeds or none is left.

mod credentials;
mod observed;
mod outputs;
mod plan;
mod pod_rules;
mod resolve;
mod status;
mod step_action;
mod workspaces;

use jiff::Timestamp;
use tekrun_model::{Metadata, TaskRun, TaskRunRequest, TaskRunStatus, Verdict};

pub use observed::{Observed, Obstacle, Progress};
pub(crate) use outputs::merge as merge_artifacts;
pub use plan::{
    File, FileContent, INTERNAL_VOLUME, ImageCommand, Plan, PlannedStep, sidecar_command,
};
pub use resolve::check;
pub(crate) use status::cut_short;

use crate::reason::task as reason;
use crate::run::{Mark, deadline};
use crate::{Catalog, Invalid, Settings, Status, names};

/// What a driver is to do once it has stored the run.
///
/// Any pod of the run other than `status.podName`, and every pod of a run that is done, is to stop.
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
    while !run.status.is_done() {
        let observed = observed.filter(|observed| observed.pod == run.status.pod_name);
        let start = advance_attempt(run, catalog, settings, observed, now);
        if !run.status.is_done() {
            return Decision { start, wake_at: deadline(run.status.start_time, run.spec.timeout) };
        }
        if may_retry(run) {
            let mut attempts = std::mem::take(&mut run.status.retries_status);
            attempts.push(std::mem::take(&mut run.status));
            run.status = TaskRunStatus { retries_status: attempts, ..TaskRunStatus::default() };
        }
    }
    Decision::default()
}

/// A run that got no pod is not retried past this, as nothing changes between such attempts.
const MAX_FUTILE_RETRIES: usize = 100;

fn may_retry(run: &TaskRun) -> bool {
    let used = run.status.retries_status.len();
    run.status.verdict() == Verdict::Failed
        && run.spec.status != Some(TaskRunRequest::Cancelled)
        && used < usize::try_from(run.spec.retries).unwrap_or(0)
        && (used < MAX_FUTILE_RETRIES || !run.status.pod_name.is_empty())
}

fn advance_attempt(
    run: &mut TaskRun,
    catalog: &Catalog,
    settings: &Settings,
    observed: Option<&Observed>,
    now: Timestamp,
) -> Option<Plan> {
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
    if !run.status.pod_name.is_empty() {
        return None;
    }
    begin_attempt(run, catalog, settings, now)
        .map_err(|invalid| {
            run.status.mark(Verdict::Failed, invalid.reason, invalid.to_string(), now)
        })
        .ok()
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
    _settings: &Settings,
    now: Timestamp,
) -> Result<Plan, Invalid> {
    let resolved = resolve::resolve(run, catalog)?;
    resolved.label(&mut run.metadata);
    run.status.task_spec = Some(resolved.spec.clone());
    let pod = names::pod(run.metadata.name(), run.status.retries_status.len());
    let plan = plan::plan(run, resolved, catalog, pod)?;
    status::begin(&mut run.status, &plan, now);
    Ok(plan)
}
