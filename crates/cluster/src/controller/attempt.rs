//! Makes the pod of a new attempt. It stays behind its gate, so none of this starts anything.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use jiff::Timestamp;
use tekrun_diagnosis::{Cause, Offer, Platform, PullFailure};
use tekrun_engine::Settings;
use tekrun_engine::placement::{self, Surroundings};
use tekrun_engine::task::{Obstacle, Plan, PlannedStep};
use tekrun_model::kubernetes::Pod;
use tekrun_model::{Metadata, TaskRun};

use super::{Context, claims};
use crate::catalog::Shelf;
use crate::error::Fault;
use crate::images::{Access, Image};
use crate::pod::{self, Commands, Wiring, steer};
use crate::runs::Id;
use crate::{Error, api};

type Lookups<'a> = BTreeMap<&'a str, Result<Image, PullFailure>>;

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        let words = error.to_string();
        Self::from(match error.fault() {
            Fault::Quota => Cause::Quota(words),
            Fault::Refused | Fault::TooLarge => Cause::PodRejected(words),
            _ => Cause::Delayed(format!("the pod cannot be made yet: {words}")),
        })
    }
}

/// Reads the objects that an attempt needs.
pub(super) async fn fill(
    shelf: &mut Shelf<'_>,
    run: &TaskRun,
    now: Timestamp,
) -> Result<(), Obstacle> {
    shelf.fill(|catalog| catalog.wanted_by_task(run)).await?;
    shelf.add_policies().await?;
    // No pod is made for a run that is being deleted.
    if shelf.is_worth_a_wait(&run.metadata, now) || run.metadata.deletion_timestamp.is_some() {
        return Err(
            Cause::Delayed("something that the run refers to is not there yet".into()).into()
        );
    }
    Ok(())
}

pub(super) async fn make_pod(
    context: &Context,
    id: &Id,
    run: &TaskRun,
    plan: Plan,
    settings: &Settings,
    now: Timestamp,
) -> Result<Pod, Obstacle> {
    let (mut metadata, mut spec) = pod::shell(run, &plan);
    claims::make(context, &plan.claims).await?;
    let (access, claims) = tokio::try_join!(
        Access::of(&context.client, &id.namespace, &spec),
        claims::of(context, &id.namespace, &spec),
    )?;
    let lookups = look_up(context, run, &plan, &access).await;
    let refuse = |step: &PlannedStep, failure| Obstacle {
        container: Some(step.container.name.clone()),
        cause: access.explain(failure, None).into(),
    };
    let mut commandless = Vec::new();
    for (index, step) in
        plan.steps.iter().enumerate().filter(|(_, it)| it.container.command.is_none())
    {
        if let Some(found) = lookups.get(step.container.image.as_deref().unwrap_or_default()) {
            commandless.push((index, step, found.as_ref().map_err(|it| refuse(step, it.clone()))?));
        }
    }

    let nodes = context.nodes.borrow().clone();
    let around = Surroundings {
        images: &offers(context, &lookups),
        claims: &claims,
        nodes: &nodes,
        settings,
        now,
    };
    let platforms = placement::place(run, &mut metadata, &mut spec, &around)?;
    let mut commands = BTreeMap::new();
    for (index, step, image) in commandless {
        let found = image_commands(context, step, image, platforms.as_deref(), &access).await;
        commands.insert(index, found.map_err(|failure| refuse(step, failure))?);
    }
    let unread: Vec<String> = (lookups.into_values().filter_map(Result::err))
        .map(|failure| access.explain(failure, None).to_string())
        .collect();

    let step_image = &context.options.step_image.reference;
    pod::containers(
        &mut spec,
        plan,
        Wiring { step_image, commands, awaits_sidecars: settings.features.await_sidecars },
    );
    let pod = create(context, id, Pod { metadata, spec: Some(spec), status: None }).await?;
    for why in unread {
        let message =
            format!("the pod is placed without regard to an image that cannot be read: {why}");
        context.events.warn(id, "PlacementSkipped", message);
    }
    if run.spec.debug.is_some() {
        context.events.warn(
            id,
            "BreakpointsIgnored",
            "tekrun has no breakpoints: no step pauses".into(),
        );
    }
    Ok(pod)
}

/// With placement off, only the images whose commands are needed.
async fn look_up<'a>(
    context: &Context,
    run: &TaskRun,
    plan: &'a Plan,
    access: &Access,
) -> Lookups<'a> {
    let is_placed = !placement::is_disabled(&run.metadata);
    let steps = plan
        .steps
        .iter()
        .map(|step| &step.container)
        .filter(|it| is_placed || it.command.is_none());
    let all = steps.chain(plan.sidecars.iter().filter(|_| is_placed));
    let images: BTreeSet<&str> = all.filter_map(|container| container.image.as_deref()).collect();
    let reads: Vec<_> = images.iter().map(|image| context.images.read(image, access)).collect();
    images.iter().copied().zip(join_all(reads).await).collect()
}

/// tekrun's own image counts once any other does, and is named only where it is the limit.
fn offers(context: &Context, lookups: &Lookups<'_>) -> Vec<Offer> {
    let read = lookups
        .iter()
        .filter_map(|(name, it)| Some(((*name).to_owned(), it.as_ref().ok()?.platforms.clone())));
    let mut offers: Vec<Offer> = read.collect();
    let own = &context.options.step_image;
    if placement::shared(&offers)
        .is_some_and(|all| all.iter().any(|it| !own.platforms.contains(it)))
    {
        offers.push(own.offer());
    }
    offers
}

/// The image is pinned, so that the node runs the one whose command was read.
async fn image_commands(
    context: &Context,
    step: &PlannedStep,
    image: &Image,
    platforms: Option<&[Platform]>,
    access: &Access,
) -> Result<Commands, PullFailure> {
    let own = &context.options.step_image.platforms;
    let offered = placement::shared(&[(String::new(), image.platforms.clone())]);
    let anywhere = offered.unwrap_or_else(|| own.clone());
    let mut commands = BTreeMap::new();
    for platform in platforms.unwrap_or(&anywhere).iter().filter(|it| it.os == "linux") {
        let config = context.images.config(image, platform, access).await?;
        commands.insert(
            platform.architecture.clone(),
            step.image_command(&config.entrypoint, &config.cmd),
        );
    }
    let written = step.container.image.as_deref().unwrap_or_default();
    let name = written.split_once('@').map_or(written, |(name, _)| name);
    Ok((format!("{name}@{}", image.digest), commands))
}

/// A pod that was made before a crash is still behind its gate, and serves if it is the same task.
async fn create(context: &Context, id: &Id, pod: Pod) -> Result<Pod, Error> {
    let (pods, name) = (context.api::<Pod>(&id.namespace), pod.metadata.name());
    let error = match pods.create(&api::as_tekrun(), &pod).await {
        Ok(made) => return Ok(made),
        Err(error) => Error::from(error),
    };
    // That pod may be the very one that fills the quota.
    if !matches!(error.fault(), Fault::Exists | Fault::Quota) {
        return Err(error);
    }
    let Some(found) = pods.get_opt(name).await? else { return Err(error) };
    if !id.owns(&found.metadata)
        || !steer::is_gated(&found)
        || found.metadata.deletion_timestamp.is_some()
    {
        return Err(Error::InTheWay(format!("another pod has the name {name}")));
    }
    if pod::has_same_work(&pod, &found) {
        return Ok(found);
    }
    steer::apply(&pods, &found, steer::Action::Delete(false)).await?;
    Ok(pods.create(&api::as_tekrun(), &pod).await?)
}
