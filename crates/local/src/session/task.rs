//! Carries out the engine's decisions about one TaskRun.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tekrun_engine::{Catalog, Run, Status, task};
use tekrun_model::Metadata;

use super::{Context, Inbox, sleep_until};
use crate::Error;
use crate::pod::Attempt;

/// How long a step has to end by itself once it is cancelled or out of time.
const GRACE: Duration = Duration::from_secs(10);
/// The same when another attempt follows, whose time is already running.
const GRACE_BEFORE_RETRY: Duration = Duration::from_secs(1);

pub(super) async fn drive(
    context: &Arc<Context>,
    catalog: &Arc<Catalog>,
    run: &mut Run,
    mut inbox: Inbox,
) -> Result<(), Error> {
    // The engine sees the run only once it has a job, so that waiting does not use up its timeout.
    let _job = loop {
        tokio::select! {
            biased;
            () = std::future::ready(()), if run.is_cancelled() => break None,
            Some(request) = inbox.recv() => request.apply(run),
            job = context.jobs.acquire() => break job.ok(),
        }
    };
    let settings = &context.options.settings;
    let mut attempt: Option<Attempt> = None;
    while let Run::Task(state) = run {
        let observed = attempt.as_mut().map(Attempt::observed);
        let decision = task::advance(state, catalog, settings, observed.as_ref(), Timestamp::now());
        let number = state.status.retries_status.len();
        if state.spec.debug.is_some() {
            context.warn("breakpoints are ignored: no step pauses".to_owned());
        }
        if let Some(observed) = observed.filter(|_| state.status.is_done())
            && let Some(warning) = task::too_large_for_tekton(state, &observed, settings)
        {
            context.warn(warning);
        }
        context.save([&*run]).await?;

        let is_done = run.status().is_done();
        if let Some(old) = attempt.take_if(|_| is_done || decision.start.is_some()) {
            old.stop(if is_done { GRACE } else { GRACE_BEFORE_RETRY }).await;
        }
        if let Some(plan) = decision.start {
            let uid = run.metadata().uid().to_owned();
            attempt = Some(Attempt::start(context.clone(), catalog.clone(), plan, uid, number));
        }
        let Some(attempt) = &mut attempt else { break };
        tokio::select! {
            () = attempt.changed() => {}
            Some(request) = inbox.recv() => request.apply(run),
            () = sleep_until(decision.wake_at) => {}
        }
    }
    Ok(())
}
