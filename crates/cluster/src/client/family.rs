//! A run and all that it has started.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::stream::{BoxStream, SelectAll};
use futures_util::{FutureExt, StreamExt};
use kube::api::{DynamicObject, ListParams};
use kube::runtime::watcher::Event;
use tekrun_engine::{Run, labels};
use tekrun_model::{Kind, Metadata};

use super::Cluster;
use crate::runs::{self, Id, Runs};
use crate::{Error, api};

/// A run and its descendants, kept up to date by watches.
pub struct Family {
    cluster: Cluster,
    root: Id,
    /// By kind and name.
    runs: HashMap<(Kind, String), Arc<Run>>,
    /// The UID of each parent, with a kind of its children, that is watched.
    watched: HashSet<(String, Kind)>,
    watches: SelectAll<BoxStream<'static, (Kind, Event<DynamicObject>)>>,
}

fn selector(parent: &str) -> String {
    format!("{}={parent}", labels::PIPELINE_RUN_UID)
}

/// Each kind of child that a run lists, with the run's UID.
fn broods(run: &Run) -> HashSet<(String, Kind)> {
    let Run::Pipeline(run) = run else { return HashSet::new() };
    let kinds = run.status.child_references.iter().filter_map(|child| child.kind);
    kinds.map(|kind| (run.metadata.uid().to_owned(), kind)).collect()
}

impl Family {
    /// Reads the family as it stands.
    ///
    /// # Errors
    ///
    /// If the cluster refuses or is out of reach.
    pub async fn read(cluster: &Cluster, root: &Run) -> Result<Self, Error> {
        let root = Id::new(root.kind(), root.metadata());
        let (client, namespace) = (&cluster.client, &root.namespace);
        let found = Runs::new(client, root.kind, namespace).get(&root.name).await?.map(|it| it.run);
        let (mut unread, mut runs) = (Vec::from_iter(found), HashMap::new());
        while let Some(run) = unread.pop() {
            for (parent, kind) in broods(&run) {
                let (api, params) = (Runs::new(client, kind, namespace).api, ListParams::default());
                let each = |child| unread.push(runs::decode(kind, child).run);
                api::list_each(&api, params.labels(&selector(&parent)), each).await?;
            }
            runs.insert((run.kind(), run.metadata().name().to_owned()), Arc::new(run));
        }
        Ok(Self {
            cluster: cluster.clone(),
            root,
            runs,
            watched: HashSet::new(),
            watches: SelectAll::new(),
        })
    }

    /// Each run after the one that started it. Nothing, if the first has been deleted.
    pub fn members(&self) -> Vec<Arc<Run>> {
        let root = self.runs.get(&(self.root.kind, self.root.name.clone()));
        let mut members =
            Vec::from_iter(root.filter(|it| it.metadata().uid() == self.root.uid).cloned());
        let mut position = 0;
        while let Some(parent) = members.get(position).cloned() {
            let id = Id::new(parent.kind(), parent.metadata());
            let listed = if let Run::Pipeline(run) = &*parent {
                &run.status.child_references[..]
            } else {
                &[]
            };
            let children =
                listed.iter().filter_map(|it| self.runs.get(&(it.kind?, it.name.clone())));
            members.extend(children.filter(|child| id.owns(child.metadata())).cloned());
            position += 1;
        }
        members
    }

    /// Whether there is nothing left to wait for. A custom task's controller may never answer.
    pub fn has_ended(&self) -> bool {
        self.members().iter().all(|run| run.status().is_done() || matches!(**run, Run::Custom(_)))
    }

    /// Waits for a change, and takes in all that have come. It loses none if it is dropped.
    pub async fn changed(&mut self) {
        self.watch_newcomers();
        let mut next = self.watches.next().await;
        while let Some((kind, event)) = next {
            match event {
                Event::Apply(run) | Event::InitApply(run) => {
                    let run = runs::decode(kind, run).run;
                    self.runs.insert((kind, run.metadata().name().to_owned()), Arc::new(run));
                }
                Event::Delete(run) => {
                    drop(self.runs.remove(&(kind, run.metadata.name().to_owned())))
                }
                Event::Init | Event::InitDone => {}
            }
            next = self.watches.next().now_or_never().flatten();
        }
    }

    fn watch_newcomers(&mut self) {
        let is_first = self.watches.is_empty();
        let of_root = is_first.then(|| (self.root.kind, api::only(&self.root.name)));
        let new = self
            .runs
            .values()
            .flat_map(|run| broods(run))
            .filter(|it| self.watched.insert(it.clone()));
        let of_children =
            new.map(|(parent, kind)| (kind, api::everything().labels(&selector(&parent))));
        for (kind, config) in of_root.into_iter().chain(of_children) {
            let api = Runs::new(&self.cluster.client, kind, &self.root.namespace).api;
            self.watches.push(api::watch(api, config).map(move |event| (kind, event)).boxed());
        }
    }
}
