//! The controller: one task for each unfinished run, which loops as a local run does. It asks the
//! engine, stores the run, acts, and waits for news from the watches.
//!
//! A task holds nothing that it cannot read again, so it may be dropped at any point. Each write is
//! on condition of what was read, so a second leader can cause a conflict, but never a second pod.

mod attempt;
mod claims;
mod driver;
mod events;
pub(crate) mod leader;
mod outcomes;
mod pipeline;
mod resume;
mod router;
mod store;
mod task;

use std::sync::Arc;

use kube::{Api, Client};
use tekrun_engine::Run;
use tokio::sync::Semaphore;

pub(crate) use self::events::Events;
pub(crate) use self::router::lead;
use crate::images::Images;
use crate::monitoring::Metrics;
use crate::nodes::LiveNodes;
use crate::references::References;
use crate::settings::LiveSettings;
use crate::{Options, names};

/// How many runs are worked on at once. The rest wait, and cost the API server nothing.
/// Each worker may hold a connection, whose buffers outlast a burst.
pub(crate) const WORKERS: usize = 24;

/// What every run and the webhooks share.
pub(crate) struct Context {
    pub(crate) client: Client,
    pub(crate) options: Options,
    pub(crate) settings: LiveSettings,
    pub(crate) nodes: LiveNodes,
    pub(crate) images: Images,
    pub(crate) references: References,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) events: Events,
    pub(crate) workers: Semaphore,
}

impl Context {
    pub(crate) fn api<K>(&self, namespace: &str) -> Api<K>
    where
        K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// Whether a run is this controller's to carry out.
    fn takes(&self, run: &Run) -> bool {
        match run.managed_by() {
            _ if matches!(run, Run::Custom(_)) => false,
            Some(names::CONTROLLER) => true,
            None | Some("tekton.dev/pipeline") => !self.options.beside_tekton,
            Some(_) => false,
        }
    }
}
