//! What becomes of each of a TaskRun's pods on a cluster.

use tekrun_model::TaskRun;

use super::retry;
use crate::labels::status as recorded;
use crate::reason::task as reason;
use crate::{Settings, Status};

/// What to do with a pod that has not ended by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposal {
    /// It carries the attempt.
    Keep,
    /// Its steps have ended: stop its sidecars.
    Finish,
    /// Stop its containers, and leave it for its logs.
    Stop,
    /// Delete it.
    Delete,
    /// Delete it without waiting for its node, which cannot answer.
    Abandon,
}

/// What to do with a pod that the run owns.
pub fn disposal(run: &TaskRun, pod: &str, uid: &str, settings: &Settings) -> Disposal {
    let mut attempts = run.status.attempts();
    let attempt = attempts.find(|attempt| {
        attempt.pod_name == pod
            && attempt.annotations.get(recorded::POD_UID).is_some_and(|it| it == uid)
    });
    let Some(attempt) = attempt else { return Disposal::Delete };
    let was_cut_short = || {
        let mut steps = attempt.steps.iter();
        steps.any(|step| step.terminated.is_none() || step.termination_reason == attempt.reason())
    };
    match (attempt.annotations.get(recorded::LOSS), attempt.reason()) {
        _ if !attempt.is_done() => Disposal::Keep,
        (Some(loss), _) if loss == retry::OF_NODE => Disposal::Abandon,
        (Some(_), _) => Disposal::Delete,
        (_, reason::CANCELLED | reason::TIMED_OUT) if !settings.features.keep_pod_on_cancel => {
            Disposal::Delete
        }
        _ if was_cut_short() => Disposal::Stop,
        _ => Disposal::Finish,
    }
}
