//! The image of a container: which one, for which platform, with which logins.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tekrun_diagnosis::{Cause, Platform, PullCause, PullFailure};
use tekrun_engine::placement::Machine;
use tekrun_image::{Form, Image, Images, Logins, Policy, Reference, Rewrite};
use tekrun_model::Metadata;
use tekrun_model::kubernetes::Container;
use tokio::sync::OnceCell;

use super::Blueprint;
use super::rootfs::{HOST_IMAGE, Rootfs};
use crate::{Error, Home};

/// An image, how it is pulled, and the namespace and pull secrets of those who ask.
type Key = (Reference, Policy, String, Vec<String>);

/// Pulls each image once for a session, so that all its tasks get the same one for a tag.
pub(crate) struct Puller {
    images: Images,
    /// The user's own.
    logins: Logins,
    pulled: Mutex<HashMap<Key, Arc<OnceCell<Rootfs>>>>,
}

/// Kubernetes asks the registry each time about `latest`, and about no other tag.
fn policy(container: &Container, reference: &Reference) -> Policy {
    match container.image_pull_policy.as_deref() {
        Some("Always") => Policy::Always,
        Some("Never") => Policy::Never,
        None if reference.tag() == Some("latest") && reference.digest().is_none() => Policy::Always,
        _ => Policy::IfNotPresent,
    }
}

/// The pod's pull secrets and the user's own logins.
fn logins(pod: &Blueprint, mut logins: Logins) -> Logins {
    for name in &pod.plan.pull_secrets {
        // One that is missing has had its warning before the run.
        let Some(secret) = pod.catalog.secrets.get(name) else { continue };
        let data = secret.data.as_ref();
        let content =
            data.and_then(|it| it.get(".dockerconfigjson").or_else(|| it.get(".dockercfg")));
        match content.map(|content| logins.add_pull_secret(name, &content.0)) {
            Some(Ok(())) => {}
            Some(Err(error)) => pod.context.warn(error.to_string()),
            None => {
                pod.context.warn(format!("the pull secret `{name}` has no `.dockerconfigjson`"))
            }
        }
    }
    logins
}

/// The platform of `platforms` to run.
async fn choose(pod: &Blueprint, image: &str, platforms: &[Platform]) -> Result<Platform, Cause> {
    let (runtime, mut runnable) = (&pod.context.runtime, Vec::new());
    for platform in platforms {
        if runtime.runs(platform).await.map_err(|error| pod.cause(&error))? {
            runnable.push(platform);
        }
    }
    let emulates = |platform: &Platform| runnable.contains(&platform);
    Machine { platform: runtime.platform(), emulates: &emulates }.choose(image, platforms)
}

async fn host_image(pod: &Blueprint) -> Result<Rootfs, Cause> {
    if let Some(wanted) =
        pod.context.options.platform.clone().filter(|it| !Platform::host().runs(it))
    {
        let cause = PullCause::NoSuchPlatform { wanted, offered: vec![Platform::host()] };
        return Err(PullFailure { image: HOST_IMAGE.to_owned(), cause }.into());
    }
    if let Some(daemon) = pod.context.runtime.daemon() {
        daemon.check_host_image().await.map_err(|error| pod.cause(&error))?;
    }
    Ok(Rootfs::host())
}

/// The image that a daemon has under this name, if it is of the platform that is wanted.
async fn daemons_own(pod: &Blueprint, reference: &Reference) -> Result<Option<Rootfs>, Cause> {
    let Some(daemon) = pod.context.runtime.daemon() else { return Ok(None) };
    let wanted = pod.context.options.platform.clone().unwrap_or_else(|| daemon.platform());
    let found = daemon.own_image(reference).await.map_err(|error| pod.cause(&error))?;
    let Some(image) = found.filter(|image| wanted.runs(&image.platform())) else { return Ok(None) };
    choose(pod, &reference.to_string(), &[image.platform()]).await?;
    Ok(Some(Rootfs::found(reference, image, &daemon.platform())))
}

/// The platforms of an image that could not be pulled only because it has others.
fn other_platforms(cause: &Cause) -> Option<&[Platform]> {
    let Cause::Pull(failure) = cause else { return None };
    match &failure.cause {
        PullCause::NoSuchPlatform { offered, .. } if !offered.is_empty() => Some(offered),
        _ => None,
    }
}

/// Tells the reporter that a pull has ended, even if it is dropped.
struct Pulling<'a>(&'a Blueprint, &'a str);

impl Drop for Pulling<'_> {
    fn drop(&mut self) {
        self.0.context.reporter.pull_ended(self.1);
    }
}

impl Puller {
    pub(crate) fn new(home: &Home, offline: bool) -> Result<Self, Error> {
        let options = tekrun_image::Options { offline, ..Default::default() };
        crate::home::make_private(home.cache())?;
        let images = Images::open(home.images(), options)?;
        Ok(Self { images, logins: Logins::from_env(), pulled: Mutex::default() })
    }

    pub(super) async fn root(
        &self,
        pod: &Blueprint,
        container: &Container,
    ) -> Result<Rootfs, Cause> {
        let options = &pod.context.options;
        let written: Reference = container.image.as_deref().unwrap_or_default().parse()?;
        let reference = Rewrite::apply(&options.rewrites, &written)?;
        if reference.name() == HOST_IMAGE {
            return host_image(pod).await;
        }
        let policy = policy(container, &reference);
        let namespace = pod.plan.metadata.namespace().to_owned();
        let key = (reference.clone(), policy, namespace, pod.plan.pull_secrets.clone());
        let cell = {
            let mut pulled = self.pulled.lock();
            pulled.entry(key).or_default().clone()
        };
        cell.get_or_try_init(|| self.get(pod, container, &reference, policy)).await.cloned()
    }

    /// A daemon's own images count as present, as a node's do. One with the tag `latest` also stands
    /// in if no pull succeeds, since `docker build -t NAME` gives that tag.
    async fn get(
        &self,
        pod: &Blueprint,
        container: &Container,
        reference: &Reference,
        policy: Policy,
    ) -> Result<Rootfs, Cause> {
        if policy != Policy::Always
            && let Some(own) = daemons_own(pod, reference).await?
        {
            return Ok(own);
        }
        match self.pull(pod, reference, policy).await {
            Err(cause @ Cause::Pull(_)) if container.image_pull_policy.is_none() => {
                let Some(own) = daemons_own(pod, reference).await? else { return Err(cause) };
                pod.context.warn(format!("the daemon's own {reference} runs, because {cause}"));
                Ok(own)
            }
            pulled => pulled,
        }
    }

    async fn pull(
        &self,
        pod: &Blueprint,
        reference: &Reference,
        policy: Policy,
    ) -> Result<Rootfs, Cause> {
        let (name, runtime) = (reference.to_string(), &pod.context.runtime);
        let _pulling = Pulling(pod, &name);
        let image = self.fetch(pod, reference, policy).await?;
        let loaded = match runtime.daemon() {
            Some(daemon) => Some(daemon.load(&image).await.map_err(|error| pod.cause(&error))?),
            None => None,
        };
        let (machine, root) =
            (runtime.platform(), Rootfs::pulled(image, loaded, &runtime.platform()));
        if let Some(platform) = &root.emulated {
            pod.context
                .warn(format!("{name} runs as {platform}, emulated on this {machine} machine"));
        }
        Ok(root)
    }

    async fn fetch(
        &self,
        pod: &Blueprint,
        reference: &Reference,
        policy: Policy,
    ) -> Result<Image, Cause> {
        let (name, logins) = (reference.to_string(), logins(pod, self.logins.clone()));
        let form = pod.context.runtime.daemon().map_or(Form::Folder, |_| Form::Archive);
        let images = self.images.clone().in_form(form);
        let pull = async |platform: &Platform| {
            let progress = |progress| pod.context.reporter.pull(&name, progress);
            let pulled = images.pull(reference, platform, policy, &logins, progress).await;
            pulled.map_err(|error| match error {
                tekrun_image::Error::Pull(failure) => failure.into(),
                other => pod.trouble(&other),
            })
        };
        let platforms = match &pod.context.options.platform {
            Some(wanted) => vec![wanted.clone()],
            None => {
                let native = pull(&pod.context.runtime.platform()).await;
                match native.as_ref().err().and_then(other_platforms) {
                    Some(offered) => offered.to_vec(),
                    None => return native,
                }
            }
        };
        pull(&choose(pod, &name, &platforms).await?).await
    }
}
