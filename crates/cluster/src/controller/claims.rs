//! Makes a run's claims, and finds out where they can be mounted.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use jiff::Timestamp;
use kube::Api;
use tekrun_engine::pipeline::{self, Graph};
use tekrun_engine::placement::{self, Claim, Sharer};
use tekrun_engine::{Run, Settings, task};
use tekrun_model::kubernetes::{
    PersistentVolume, PersistentVolumeClaim, PodSpec, is_dns_subdomain,
};
use tekrun_model::{Metadata, PipelineRun};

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
    let namespace = run.metadata.namespace();
    let (mut unread, mut sharers) = (pipeline::previews(run, graph), Vec::new());
    let (mut claims, mut images) = (BTreeMap::new(), BTreeMap::new());
    for _ in 0..MOST_PREVIEWS {
        let mut child = match unread.pop() {
            Some(Run::Task(child))
                if child.spec.workspaces.iter().any(|it| it.persistent_volume_claim.is_some()) =>
            {
                child
            }
            Some(Run::Pipeline(nested)) if !nested.spec.workspaces.is_empty() => {
                shelf.fill(|catalog| catalog.wanted_by_pipeline(&nested)).await?;
                let graph = Graph::new(&nested, &shelf.catalog, settings);
                unread.extend(graph.iter().flat_map(|graph| pipeline::previews(&nested, graph)));
                continue;
            }
            Some(_) => continue,
            None => break,
        };
        shelf.fill(|catalog| catalog.wanted_by_task(&child)).await?;
        let Some(plan) = task::advance(&mut child, &shelf.catalog, settings, None, now).start
        else {
            continue;
        };
        let (_, pod) = pod::shell(&child, &plan);
        let mut sharer =
            Sharer { pod, images: vec![context.options.step_image.offer()], claims: Vec::new() };
        for name in
            placement::claims_of(&sharer.pod).into_iter().filter(|name| is_dns_subdomain(name))
        {
            if !claims.contains_key(name) {
                claims.insert(name.to_owned(), read(context, namespace, name).await?);
            }
            sharer.claims.extend(claims.get(name).cloned().flatten());
        }
        for image in plan.containers().filter_map(|container| container.image.clone()) {
            let key = (image.clone(), plan.pull_secrets.clone());
            if !images.contains_key(&key) {
                let access = Access::of(&context.client, namespace, &sharer.pod).await?;
                images.insert(key.clone(), context.images.read(&image, &access).await.ok());
            }
            sharer
                .images
                .extend(images.get(&key).cloned().flatten().map(|it| (image, it.platforms)));
        }
        sharers.push(sharer);
    }
    let nodes = context.nodes.borrow().clone();
    placement::share(run, &sharers, &nodes);
    Ok(())
}
