//! Carries out the engine's decisions about one TaskRun.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::Api;
use tekrun_diagnosis::{Cause, Loss};
use tekrun_engine::labels::status::POD_UID;
use tekrun_engine::placement::Node;
use tekrun_engine::task::{self, Disposal, Observed, Setback};
use tekrun_engine::{Run, Settings, Status};
use tekrun_model::kubernetes::{self, Pod, Time};
use tekrun_model::{Metadata, TaskRun};

use super::driver::Next;
use super::outcomes::Outcomes;
use super::{Context, attempt, store};
use crate::Error;
use crate::api::is_newer;
use crate::catalog::Shelf;
use crate::pod::{self, Sighting, steer};
use crate::references::Ledger;
use crate::runs::Id;

/// A pod may lose a label, and then be deleted.
const ACTIONS_PER_POD: usize = 2;

/// What is known of a TaskRun's pods.
#[derive(Default)]
pub(super) struct TaskState {
    /// By UID. One that is gone stays as it was last seen, with its deletion time.
    pods: BTreeMap<String, Pod>,
    /// Whether a deletion may have been missed.
    is_in_doubt: bool,
    /// The two below are of the pod with this UID.
    current: String,
    outcomes: Outcomes,
    warning: Option<String>,
    ledger: Option<Arc<Ledger>>,
}

impl TaskState {
    pub(super) fn hear_of_pod(&mut self, mut pod: Pod, is_gone: bool) -> bool {
        if is_gone {
            pod.metadata.deletion_timestamp.get_or_insert(Time(Timestamp::now()));
            pod.metadata.deletion_grace_period_seconds = Some(0);
        }
        let known = self.pods.get(pod.metadata.uid());
        let is_news = is_gone || known.is_none_or(|known| is_newer(&pod.metadata, &known.metadata));
        if is_news {
            self.pods.insert(pod.metadata.uid().to_owned(), pod);
        }
        is_news
    }

    pub(super) fn hear_warning(&mut self, pod: String, words: String) -> bool {
        let is_news = pod == self.current;
        self.warning = is_news.then_some(words).or(self.warning.take());
        is_news
    }

    pub(super) fn doubt(&mut self) {
        self.is_in_doubt = true;
    }

    pub(super) async fn turn(
        &mut self,
        context: &Context,
        id: &Id,
        stored: &mut Run,
        now: Timestamp,
    ) -> Result<Next, Error> {
        let (settings, mut next) = (context.settings.borrow().clone(), Next::default());
        if let Run::Task(before) = &*stored
            && !before.status.is_done()
        {
            let mut run = (**before).clone();
            next = self.decide(context, id, before, &mut run, &settings.engine, now).await?;
            if let Some(until) = task::deferral(&before.status, &run.status, now) {
                run.status.clone_from(&before.status);
                next.wake_at = next.wake_at.into_iter().chain([until]).min();
            }
            let mut run = Run::from(run);
            if next.is_blocked {
                run.end_if_deleted(now);
            }
            store::save(context, stored, run, now).await?;
        }
        if let Run::Task(run) = stored {
            self.steer(context, id, run, &settings.engine).await?;
        }
        Ok(next)
    }

    async fn decide(
        &mut self,
        context: &Context,
        id: &Id,
        before: &TaskRun,
        run: &mut TaskRun,
        settings: &Settings,
        now: Timestamp,
    ) -> Result<Next, Error> {
        let (observed, is_blocked) = self.observe(context, id, before, now).await?;
        let wake_at = task::review(run, settings, observed.as_ref(), now);
        if !task::needs_pod(run) {
            return Ok(Next { wake_at, is_blocked });
        }
        let ledger = self
            .ledger
            .get_or_insert_with(|| context.references.ledger(id.kind, &run.metadata, false))
            .clone();
        let mut shelf = Shelf::new(&context.client, &id.namespace, Some(&ledger));
        let filled = attempt::fill(&mut shelf, run, now).await;
        if let Some(request) = shelf.awaited() {
            task::await_reference(run, request, now);
            return Ok(Next { wake_at, is_blocked: true });
        }
        let made = match filled {
            Ok(()) => match task::advance(run, &shelf.catalog, settings, None, now).start {
                Some(plan) => attempt::make_pod(context, id, run, plan, settings, now).await,
                None => return Ok(Next::default()),
            },
            Err(obstacle) => Err(obstacle),
        };
        match made {
            Ok(pod) => {
                run.status.annotations.insert(POD_UID.to_owned(), pod.metadata.uid().to_owned());
                self.current = pod.metadata.uid().to_owned();
                (self.outcomes, self.warning) = Default::default();
                self.hear_of_pod(pod, false);
                Ok(Next::at(wake_at))
            }
            Err(obstacle) => {
                let end = task::hold_back(run, &before.status, obstacle, settings, now);
                Ok(Next { wake_at: wake_at.into_iter().chain(end).min(), is_blocked: true })
            }
        }
    }

    /// The recorded pod, and whether a log of it has to be read again.
    async fn observe(
        &mut self,
        context: &Context,
        id: &Id,
        run: &TaskRun,
        now: Timestamp,
    ) -> Result<(Option<Observed>, bool), Error> {
        let (attempt, api) = (&run.status, context.api::<Pod>(&id.namespace));
        if attempt.pod_name.is_empty() {
            return Ok((None, false));
        }
        let ended_by = |cause: Cause| {
            let setback = Some(Setback { obstacle: cause.into(), since: now });
            let (pod, steps, sidecars) = (attempt.pod_name.clone(), Vec::new(), Vec::new());
            let site = task::Site::default();
            Ok((Some(Observed { pod, site, steps, sidecars, obstacle: None, setback }), false))
        };
        let Some(uid) = attempt.annotations.get(POD_UID) else {
            let problem = format!("another controller started the pod {}", attempt.pod_name);
            return ended_by(Cause::configuration(problem, "start the run again"));
        };
        self.current.clone_from(uid);
        if self.is_in_doubt || !self.pods.contains_key(uid) {
            let found =
                api.get_opt(&attempt.pod_name).await?.filter(|pod| pod.metadata.uid() == uid);
            let (is_gone, last_seen) =
                (found.is_none(), found.or_else(|| self.pods.get(uid).cloned()));
            last_seen.map(|pod| self.hear_of_pod(pod, is_gone));
            self.is_in_doubt = false;
        }
        let Some(pod) = self.pods.get(uid) else {
            return ended_by(Cause::Lost(Loss::PodDeleted { pod: attempt.pod_name.clone() }));
        };

        let node = node_of(context, pod).await?;
        let trouble = match node.as_ref().filter(|node| node.unready_since.is_none()) {
            Some(_) => self.outcomes.read(&api, pod, now).await.err(),
            None => None,
        };
        let (from_logs, warning) = (&self.outcomes.by_container, self.warning.as_deref());
        let mut observed =
            pod::observe(attempt, &Sighting { pod, node: node.as_ref(), from_logs, warning }, now);
        let delay = trouble
            .clone()
            .map(|words| Setback { obstacle: Cause::Delayed(words).into(), since: now });
        observed.setback = observed.setback.or(delay);
        Ok((Some(observed), trouble.is_some()))
    }

    /// Brings each pod into line with the run as it is stored.
    async fn steer(
        &mut self,
        context: &Context,
        id: &Id,
        run: &TaskRun,
        settings: &Settings,
    ) -> Result<(), Error> {
        let api = context.api::<Pod>(&id.namespace);
        let (awaits, image) =
            (settings.features.await_sidecars, &context.options.step_image.reference);
        let disposal =
            |pod: &Pod| task::disposal(run, pod.metadata.name(), pod.metadata.uid(), settings);
        // The pod that is to run comes last, so that the scheduler finds the others out of its way.
        let mut uids = Vec::from_iter(self.pods.keys().cloned());
        uids.sort_by_key(|uid| {
            self.pods.get(uid).is_some_and(|pod| disposal(pod) == Disposal::Keep)
        });
        for uid in uids {
            for _ in 0..ACTIONS_PER_POD {
                let Some(pod) = self.pods.get(&uid) else { break };
                let Some(action) = steer::next(pod, disposal(pod), awaits, image) else { break };
                match steer::apply(&api, pod, action).await? {
                    Some(changed) => self.hear_of_pod(changed, false),
                    None => self.hear_of_pod(pod.clone(), true),
                };
            }
        }
        Ok(())
    }
}

/// A node that is new may not have come through its watch yet, so its absence is checked.
async fn node_of(context: &Context, pod: &Pod) -> Result<Option<Node>, Error> {
    let Some(name) = pod::node_name(pod) else { return Ok(None) };
    let watched = context.nodes.borrow().iter().find(|node| node.name == name).cloned();
    if watched.is_some() {
        return Ok(watched);
    }
    Ok(Api::<kubernetes::Node>::all(context.client.clone()).get_opt(name).await?.map(Node::from))
}
