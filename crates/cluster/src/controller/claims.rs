//! Makes a run's claims, and finds out where they can be mounted.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::{join_all, try_join_all};
use jiff::Timestamp;
use kube::Api;
use tekrun_engine::pipeline::{self, Graph};
use tekrun_engine::placement::{self, Claim, Sharer};
use tekrun_engine::task::{self, Plan};
use tekrun_engine::{Run, Settings};
use tekrun_model::kubernetes::{
    PersistentVolume, PersistentVolumeClaim, PodSpec, is_dns_subdomain,
};
use tekrun_model::{Metadata, PipelineRun, WorkspaceBinding};

use super::Context;
use crate::catalog::Shelf;
use crate::error::Fault;
use crate::images::Access;
use crate::{Error, api, pod};

/// Nested pipelines and matrices multiply, and these are plenty to choose an architecture by.
const MOST_PREVIEWS: usize = 256;

/// Their names hold the run's UID, so one that exists is the run's own.
pub(super) async fn make(context: &Context, claims: &[PersistentVolumeClaim]) -> Result<(), Error> {
    for claim in claims {
        let api = context.api::<PersistentVolumeClaim>(claim.metadata.namespace());
        // A full quota is reported before a name that is taken.
        if api.get_opt(claim.metadata.name()).await?.is_none()
            && let Err(error) = api.create(&api::as_tekrun(), claim).await.map_err(Error::from)
            && error.fault() != Fault::Exists
        {
            return Err(error);
        }
    }
    Ok(())
}

/// Those of a pod's claims that exist.
pub(super) async fn of(
    context: &Context,
    namespace: &str,
    pod: &PodSpec,
) -> Result<Vec<Claim>, Error> {
    let names = placement::claims_of(pod).into_iter().filter(|name| is_dns_subdomain(name));
    let reads: Vec<_> = names.map(|name| read(context, namespace, name)).collect();
    Ok(try_join_all(reads).await?.into_iter().flatten().collect())
}

async fn read(context: &Context, namespace: &str, name: &str) -> Result<Option<Claim>, Error> {
    let found = context.api::<PersistentVolumeClaim>(namespace).get_opt(name).await?;
    let Some(spec) = found.and_then(|claim| claim.spec) else { return Ok(None) };
    let volume = match spec.volume_name.filter(|name| is_dns_subdomain(name)) {
        Some(name) => Api::<PersistentVolume>::all(context.client.clone()).get_opt(&name).await?,
        None => None,
    };
    Ok(Some(Claim {
        name: name.to_owned(),
        access_modes: spec.access_modes.unwrap_or_default(),
        nodes: volume.and_then(|volume| volume.spec?.node_affinity?.required),
    }))
}

/// Lets the engine choose for the tasks that share claims, from the pods that they will have.
pub(super) async fn share(
    context: &Context,
    shelf: &mut Shelf<'_>,
    run: &mut PipelineRun,
    graph: &Graph,
    settings: &Settings,
    now: Timestamp,
) -> Result<(), Error> {
    if run.spec.workspaces.is_empty() {
        return Ok(());
    }
    let (namespace, pods) =
        (run.metadata.namespace(), previews(shelf, run, graph, settings, now).await?);
    let (mut claims, mut logins) = (BTreeMap::new(), BTreeMap::new());
    for (plan, pod) in &pods {
        for name in placement::claims_of(pod).into_iter().filter(|it| is_dns_subdomain(it)) {
            if let Entry::Vacant(entry) = claims.entry(name) {
                entry.insert(read(context, namespace, name).await?);
            }
        }
        if let Entry::Vacant(entry) = logins.entry(&plan.pull_secrets) {
            entry.insert(Access::of(&context.client, namespace, pod).await?);
        }
    }
    // All at once, so that a registry which does not answer costs its patience only once.
    let wanted = BTreeSet::from_iter(pods.iter().flat_map(|(plan, _)| images(plan)));
    let read = async |key @ (image, secrets)| {
        let found = context.images.read(image, logins.get(secrets)?).await;
        Some((key, found.ok()?.platforms))
    };
    let platforms = BTreeMap::from_iter(
        join_all(Vec::from_iter(wanted.into_iter().map(read))).await.into_iter().flatten(),
    );
    let sharer = |(plan, pod): &(Plan, PodSpec)| {
        let offers =
            images(plan).filter_map(|key| Some((key.0.to_owned(), platforms.get(&key)?.clone())));
        Sharer {
            pod: pod.clone(),
            images: offers.chain([context.options.step_image.offer()]).collect(),
            claims: placement::claims_of(pod)
                .iter()
                .filter_map(|it| claims.get(it)?.clone())
                .collect(),
        }
    };
    let (sharers, nodes) =
        (Vec::from_iter(pods.iter().map(sharer)), context.nodes.borrow().clone());
    placement::share(run, &sharers, &nodes);
    Ok(())
}

/// Each image of a pod, with the pod's pull secrets.
fn images(plan: &Plan) -> impl Iterator<Item = (&str, &Vec<String>)> {
    plan.containers().filter_map(|it| Some((it.image.as_deref()?, &plan.pull_secrets)))
}

/// The pods of the tasks that bind a claim, also in nested pipelines.
async fn previews(
    shelf: &mut Shelf<'_>,
    run: &PipelineRun,
    graph: &Graph,
    settings: &Settings,
    now: Timestamp,
) -> Result<Vec<(Plan, PodSpec)>, Error> {
    let has_claim =
        |all: &[WorkspaceBinding]| all.iter().any(|it| it.persistent_volume_claim.is_some());
    let (mut unread, mut pods) = (pipeline::previews(run, graph), Vec::new());
    for _ in 0..MOST_PREVIEWS {
        match unread.pop() {
            Some(Run::Task(mut child)) if has_claim(&child.spec.workspaces) => {
                shelf.fill(|catalog| catalog.wanted_by_task(&child)).await?;
                if let Some(plan) =
                    task::advance(&mut child, &shelf.catalog, settings, None, now).start
                {
                    let (_, pod) = pod::shell(&child, &plan);
                    pods.push((plan, pod));
                }
            }
            Some(Run::Pipeline(nested)) if has_claim(&nested.spec.workspaces) => {
                shelf.fill(|catalog| catalog.wanted_by_pipeline(&nested)).await?;
                let graph = Graph::new(&nested, &shelf.catalog, settings);
                unread.extend(graph.iter().flat_map(|graph| pipeline::previews(&nested, graph)));
            }
            Some(_) => {}
            None => break,
        }
    }
    Ok(pods)
}
