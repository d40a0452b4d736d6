//! The kubelet's part: from a pod's plan to running containers.

mod containers;
mod downward;
mod early_folders;
mod env;
mod ignored;
mod images;
mod lifecycle;
mod nested_folders;
mod network;
mod objects;
mod probes;
mod rootfs;
mod settings;
mod termination;
mod volumes;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tekrun_engine::Catalog;
use tekrun_engine::task::{Observed, Plan};
use tekrun_sandbox::Capacity;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

pub(crate) use self::images::Puller;
pub use self::rootfs::HOST_IMAGE;
use crate::session::{Context, joined};
use crate::{Departure, Visitor};

/// What a pod is made from.
struct Blueprint {
    context: Arc<Context>,
    catalog: Arc<Catalog>,
    plan: Plan,
    /// The TaskRun's UID, if the pod is a run's.
    owner: Option<String>,
    attempt: usize,
    /// Known from the start of the work.
    capacity: OnceLock<Capacity>,
}

/// Carries out a pod that is no run's, and gives its last step to the visitor.
pub(crate) async fn visit(
    context: Arc<Context>,
    catalog: Arc<Catalog>,
    plan: Plan,
    visitor: &impl Visitor,
    cancelled: impl Future<Output = ()>,
) -> Departure {
    let blueprint =
        Blueprint { context, catalog, plan, owner: None, attempt: 0, capacity: OnceLock::new() };
    lifecycle::visit::run(Arc::new(blueprint), visitor, cancelled).await
}

/// The pod of one attempt. Dropping this kills it.
pub(crate) struct Attempt {
    observed: watch::Receiver<Observed>,
    stop: oneshot::Sender<Duration>,
    task: JoinSet<()>,
}

impl Attempt {
    pub(crate) fn start(
        context: Arc<Context>,
        catalog: Arc<Catalog>,
        plan: Plan,
        owner: String,
        attempt: usize,
    ) -> Self {
        let (observer, observed) = watch::channel(Observed::new(&plan));
        let (stop, stopped) = oneshot::channel();
        let mut task = JoinSet::new();
        let blueprint = Blueprint {
            context,
            catalog,
            plan,
            owner: Some(owner),
            attempt,
            capacity: OnceLock::new(),
        };
        task.spawn(lifecycle::run(Arc::new(blueprint), observer, stopped));
        Self { observed, stop, task }
    }

    pub(crate) fn observed(&mut self) -> Observed {
        self.observed.borrow_and_update().clone()
    }

    /// Waits until there is more to observe.
    pub(crate) async fn changed(&mut self) {
        if self.observed.changed().await.is_err() {
            // The pod waits to be stopped, so only a panic ends it early.
            self.task.join_next().await.map(joined);
        }
    }

    /// Stops whatever still runs, and waits until nothing of the pod is left.
    pub(crate) async fn stop(mut self, grace: Duration) {
        let _ = self.stop.send(grace);
        self.task.join_next().await.map(joined);
    }
}
