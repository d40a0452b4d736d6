//! The life of a TaskRun: one pod for each attempt, until one succeeds or none is left.

mod credentials;
mod disposal;
mod guarantees;
mod observed;
mod outputs;
mod plan;
mod pod_rules;
mod resolve;
pub(crate) mod retry;
mod setback;
mod status;
mod step_action;
mod workspaces;

use jiff::Timestamp;
use tekrun_model::{Metadata, TaskRun, TaskRunRequest, Verdict};

pub use disposal::{Disposal, disposal};
pub use observed::{Observed, Obstacle, Progress, Setback};
pub(crate) use outputs::merge as merge_artifacts;
pub use plan::{INIT_CONTAINER, INTERNAL_VOLUME, Plan, PlannedStep, sidecar_command};
pub use resolve::check;
pub use setback::hold_back;
pub(crate) use status::cut_short;

use crate::invalid::Origin;
use crate::reason::task as reason;
use crate::run::{Mark, deadline};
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
    /// Whether the catalog had a part in this. A driver that fetches objects may first ask with an
    /// empty one, and has to ask again, of the run as it was, only if this is set.
    pub used_catalog: bool,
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
    let mut used_catalog = false;
    while !run.status.is_done() {
        let observed = observed.filter(|observed| observed.pod == run.status.pod_name);
        let decision = advance_attempt(run, catalog, settings, observed, now);
        used_catalog |= decision.used_catalog;
        if !run.status.is_done() {
            let timeout = deadline(run.status.start_time, run.spec.timeout);
            let wake_at = decision.wake_at.into_iter().chain(timeout).min();
            return Decision { start: decision.start, wake_at, used_catalog };
        }
        retry::begin_next(run);
    }
    Decision { used_catalog, ..Decision::default() }
}

fn advance_attempt(
    run: &mut TaskRun,
    catalog: &Catalog,
    settings: &Settings,
    observed: Option<&Observed>,
    now: Timestamp,
) -> Decision {
    let mut decision = Decision::default();
    if run.spec.status == Some(TaskRunRequest::Pending) && run.status.start_time.is_none() {
        let message = format!("TaskRun {:?} is pending", run.metadata.name());
        run.status.mark(Verdict::Open, reason::HELD, message, now);
        return decision;
    }
    run.status.start_time.get_or_insert(now);
    if let Some(observed) = observed {
        status::update(run, observed, now);
    }
    if run.status.is_done() {
        return decision;
    }
    if let Some((reason, message)) = reason_to_stop(run, now) {
        cut_short(&mut run.status, reason, message, now);
    } else if let Some(setback) = observed.and_then(|observed| observed.setback.as_ref()) {
        decision.wake_at = setback::bear(&mut run.status, setback, settings, now);
    }
    if !run.status.is_done() && run.status.pod_name.is_empty() {
        decision.used_catalog = true;
        match begin_attempt(run, catalog, settings, now) {
            Ok(plan) => decision.start = Some(plan),
            Err(invalid) => {
                run.status.mark(Verdict::Failed, invalid.reason, invalid.to_string(), now)
            }
        }
    }
    decision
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
    run.status.task_spec = Some(resolved.spec.clone());
    Origin::run().check(reason::VALIDATION_FAILED, retry::infra_retries(run).err())?;
    guarantees::check(run, catalog, settings)?;
    let (attempts, replaced) = (run.status.retries_status.len(), retry::replacements(&run.status));
    let pod = names::pod(run.metadata.name(), attempts, replaced);
    let plan = plan::plan(run, resolved, catalog, settings, pod)?;
    status::begin(&mut run.status, &plan, now);
    Ok(plan)
}
