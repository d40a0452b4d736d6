//! Hands what the watches see to the run that it concerns, and starts a task for that run.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use kube::Api;
use kube::runtime::watcher::Event;
use tekrun_engine::labels::TASK_RUN_UID;
use tekrun_model::kubernetes::{self, Pod, ResourceQuota};
use tekrun_model::{Kind, Metadata};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use super::Context;
use super::driver::{self, News};
use crate::runs::{self, Id, Tolerant};
use crate::{api, names, pod};

/// The events in which a kubelet says why it cannot set a pod up. The pod's status does not.
const SETUP_FAILURES: [&str; 4] =
    ["FailedMount", "FailedMapVolume", "FailedAttachVolume", "FailedCreatePodSandBox"];

enum Seen {
    Run(Kind, Box<Tolerant>, Presence),
    Pod(Box<Pod>, Presence),
    Warning(Box<kubernetes::Event>),
    Quota(String),
    /// A watch has been made anew, and may have missed a deletion.
    Gap,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    Present,
    Deleted,
}

fn watch<K>(
    api: Api<K>,
    config: kube::runtime::watcher::Config,
    wrap: impl Fn(Box<K>, Presence) -> Seen + Send + 'static,
) -> BoxStream<'static, Seen>
where
    K: kube::Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let seen = move |event| match event {
        Event::Apply(it) | Event::InitApply(it) => Some(wrap(Box::new(it), Presence::Present)),
        Event::Delete(it) => Some(wrap(Box::new(it), Presence::Deleted)),
        Event::InitDone => Some(Seen::Gap),
        Event::Init => None,
    };
    api::watch(api, config).map(seen).flat_map(stream::iter).boxed()
}

/// Carries out every run, until it is dropped.
pub(crate) async fn lead(context: Arc<Context>) -> Infallible {
    let client = || context.client.clone();
    let of_runs = runs::KINDS.map(|kind| {
        let api = Api::all_with(client(), &runs::resource(kind));
        watch(api, api::everything(), move |run, presence| Seen::Run(kind, run, presence))
    });
    let warnings = api::everything().fields("type=Warning,involvedObject.kind=Pod");
    let quota = |quota: Box<ResourceQuota>, _| Seen::Quota(quota.metadata.namespace().to_owned());
    // Nothing is kept of events and quotas, so nothing is in doubt after a gap in those.
    let is_sighting = |seen: &Seen| std::future::ready(!matches!(seen, Seen::Gap));
    let mut all = stream::select_all(
        of_runs.into_iter().chain([
            watch(Api::all(client()), api::everything().labels(TASK_RUN_UID), Seen::Pod),
            watch(Api::all(client()), warnings, |event, _| Seen::Warning(event))
                .filter(is_sighting)
                .boxed(),
            watch(Api::all(client()), api::everything(), quota).filter(is_sighting).boxed(),
        ]),
    );
    let (mut nodes, mut settings) = (context.nodes.clone(), context.settings.clone());
    let mut router = Router {
        context,
        inboxes: HashMap::new(),
        tasks: JoinSet::new(),
        owners: HashMap::new(),
        ids: HashMap::new(),
    };
    loop {
        tokio::select! {
            Some(seen) = all.next() => router.route(seen),
            Ok(()) = nodes.changed() => router.tell_all(|id| (id.kind == Kind::TaskRun).then_some(News::Surroundings)),
            Ok(()) = settings.changed() => router.tell_all(|_| Some(News::Surroundings)),
            Some(ended) = router.tasks.join_next_with_id() => match ended {
                Ok((task, inbox)) => router.retire(task, Some(inbox)),
                Err(error) => {
                    tracing::error!(%error, "a run's task failed; its next change starts another");
                    router.retire(error.id(), None);
                }
            },
        }
    }
}

struct Router {
    context: Arc<Context>,
    /// By the UID of each run that has a task.
    inboxes: HashMap<String, (Id, UnboundedSender<News>)>,
    /// Each gives back its inbox, for what came as it was ending.
    tasks: JoinSet<UnboundedReceiver<News>>,
    ids: HashMap<tokio::task::Id, Id>,
    /// The run of each live pod, by the pod's UID.
    owners: HashMap<String, Id>,
}

impl Router {
    fn route(&mut self, seen: Seen) {
        match seen {
            Seen::Run(kind, object, presence) => self.run(kind, *object, presence),
            // Tekton's own, beside it.
            Seen::Pod(pod, _) if pod.metadata.annotation(names::ATTEMPT).is_none() => {}
            Seen::Pod(pod, presence) => {
                let Some(owner) = Id::of_owner(Kind::TaskRun, &pod.metadata) else { return };
                let (uid, is_gone) = (pod.metadata.uid().to_owned(), presence == Presence::Deleted);
                let is_live = !is_gone && !pod::has_ended(&pod);
                self.tell(&owner, News::Pod { pod, is_gone }, is_live);
                if is_live {
                    self.owners.insert(uid, owner)
                } else {
                    self.owners.remove(&uid)
                };
            }
            Seen::Warning(event) => {
                let kubernetes::Event { involved_object, reason, message, .. } = *event;
                if let (Some(pod), Some(words)) = (involved_object.uid, message)
                    && reason.is_some_and(|reason| SETUP_FAILURES.contains(&&*reason))
                    && let Some(owner) = self.owners.get(&pod).cloned()
                {
                    self.tell(&owner, News::Warning { pod, words }, false);
                }
            }
            Seen::Quota(namespace) => {
                self.tell_all(|id| (id.namespace == namespace).then_some(News::Quota));
            }
            Seen::Gap => self.tell_all(|_| Some(News::Gap)),
        }
    }

    fn run(&mut self, kind: Kind, object: Tolerant, presence: Presence) {
        let run = Arc::new(runs::decode(kind, object).run);
        let (is_gone, is_ours) = (presence == Presence::Deleted, self.context.takes(&run));
        let is_live = !is_gone && !run.status().is_done();
        if let Some(parent) = Id::of_owner(Kind::PipelineRun, run.metadata()) {
            // A parent that has ended may still have this child to stop.
            let wakes = is_live && (is_ours || kind == Kind::CustomRun);
            self.tell(&parent, News::Child { run: run.clone(), is_gone }, wakes);
        }
        if is_ours {
            let id = Id::new(kind, run.metadata());
            self.tell(
                &id,
                News::Run { metadata: Box::new(run.metadata().clone()), is_gone },
                is_live,
            );
        }
    }

    /// A run with no task gets one only for news that `wakes` it.
    fn tell(&mut self, id: &Id, news: News, wakes: bool) {
        if wakes && !self.inboxes.contains_key(&id.uid) {
            let (sender, inbox) = unbounded_channel();
            self.inboxes.insert(id.uid.clone(), (id.clone(), sender));
            self.spawn(id.clone(), inbox);
        }
        if let Some((_, inbox)) = self.inboxes.get(&id.uid) {
            let _ = inbox.send(news);
        }
    }

    fn spawn(&mut self, id: Id, inbox: UnboundedReceiver<News>) {
        let task = self.tasks.spawn(driver::drive(self.context.clone(), id.clone(), inbox));
        self.ids.insert(task.id(), id);
    }

    fn tell_all(&self, news: impl Fn(&Id) -> Option<News>) {
        for (id, inbox) in self.inboxes.values() {
            let _ = news(id).map(|news| inbox.send(news));
        }
    }

    fn retire(&mut self, task: tokio::task::Id, inbox: Option<UnboundedReceiver<News>>) {
        let Some(id) = self.ids.remove(&task) else { return };
        match inbox.filter(|inbox| !inbox.is_empty()) {
            Some(inbox) => self.spawn(id, inbox),
            None => drop(self.inboxes.remove(&id.uid)),
        }
    }
}
