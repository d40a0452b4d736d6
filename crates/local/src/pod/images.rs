//! The image of a container: which one, for which platform, with which logins.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tekrun_diagnosis::{Cause, Platform, PullCause, PullFailure};
use tekrun_engine::placement::Machine;
use tekrun_image::{Config, Image, Images, Logins, Policy, Reference, Rewrite};
use tekrun_model::Metadata;
use tekrun_model::kubernetes::Container;
use tekrun_sandbox::Root;
use tokio::sync::OnceCell;

use super::Blueprint;
use crate::session::joined;
use crate::{Error, Home};

/// The image that is this machine's own programs and libraries.
pub const HOST_IMAGE: &str = "tekrun.local/host";

/// The files that a container starts with.
#[derive(Clone)]
pub(super) enum Rootfs {
    Host,
    Image(Image),
}

impl Rootfs {
    pub(super) fn image_id(&self) -> String {
        match self {
            Self::Host => HOST_IMAGE.to_owned(),
            Self::Image(image) => image.image_id(),
        }
    }

    pub(super) fn config(&self) -> Config {
        match self {
            Self::Image(image) => image.description().config.clone(),
            Self::Host => {
                let mut config = Config::default();
                config.cmd = vec!["/bin/sh".to_owned()];
                config
            }
        }
    }

    /// The image's platform, unless this machine runs that natively.
    pub(super) fn emulated(&self) -> Option<Platform> {
        let Self::Image(image) = self else { return None };
        Some(image.description().platform.clone()).filter(|it| !Platform::host().runs(it))
    }

    pub(super) fn root(&self) -> Root {
        match self {
            Self::Host => Root::Host,
            Self::Image(image) => Root::Layers(image.layers().to_vec()),
        }
    }
}

/// An image, how it is pulled, and the namespace and pull secrets of those who ask.
type Key = (Reference, Policy, String, Vec<String>);

/// Pulls each image once for a session, so that all its tasks get the same one for a tag.
pub(crate) struct Puller {
    images: Images,
    /// The user's own.
    logins: Logins,
    pulled: Mutex<HashMap<Key, Arc<OnceCell<Image>>>>,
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
        let data = pod.catalog.secrets.get(name).and_then(|secret| secret.data.as_ref());
        let content =
            data.and_then(|it| it.get(".dockerconfigjson").or_else(|| it.get(".dockercfg")));
        match content.map(|content| logins.add_pull_secret(name, &content.0)) {
            Some(Ok(())) => {}
            Some(Err(error)) => pod.context.warn(error.to_string()),
            None => pod.context.warn(format!(
                "the pull secret `{name}` is not in the files, or has no `.dockerconfigjson`"
            )),
        }
    }
    logins
}

/// The platform of `platforms` to run. Finding out what is emulated starts processes.
async fn choose(
    pod: &Blueprint,
    image: String,
    platforms: Vec<Platform>,
) -> Result<Platform, Cause> {
    let sandbox = pod.context.runtime.clone();
    let choice = tokio::task::spawn_blocking(move || {
        let emulates = |platform: &Platform| sandbox.runs(platform);
        Machine { platform: Platform::host(), emulates: &emulates }.choose(&image, &platforms)
    });
    joined(choice.await)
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
            return match options.platform.clone().filter(|it| !Platform::host().runs(it)) {
                None => Ok(Rootfs::Host),
                Some(wanted) => Err(Cause::from(PullFailure {
                    image: HOST_IMAGE.to_owned(),
                    cause: PullCause::NoSuchPlatform { wanted, offered: vec![Platform::host()] },
                })),
            };
        }
        let policy = policy(container, &reference);
        let namespace = pod.plan.metadata.namespace().to_owned();
        let key = (reference.clone(), policy, namespace, pod.plan.pull_secrets.clone());
        let cell = {
            let mut pulled = self.pulled.lock().unwrap_or_else(PoisonError::into_inner);
            pulled.entry(key).or_default().clone()
        };
        let image = cell.get_or_try_init(|| self.pull(pod, &reference, policy)).await?;
        Ok(Rootfs::Image(image.clone()))
    }

    async fn pull(
        &self,
        pod: &Blueprint,
        reference: &Reference,
        policy: Policy,
    ) -> Result<Image, Cause> {
        let (name, logins) = (reference.to_string(), logins(pod, self.logins.clone()));
        let _pulling = Pulling(pod, &name);
        let pull = async |platform: &Platform| {
            let progress = |progress| pod.context.reporter.pull(&name, progress);
            let pulled = self.images.pull(reference, platform, policy, &logins, progress).await;
            pulled.map_err(|error| match error {
                tekrun_image::Error::Pull(failure) => failure.into(),
                other => pod.trouble(&other),
            })
        };
        let host = Platform::host();
        let platforms = match &pod.context.options.platform {
            Some(wanted) => vec![wanted.clone()],
            None => {
                let native = pull(&host).await;
                match native.as_ref().err().and_then(other_platforms) {
                    Some(offered) => offered.to_vec(),
                    None => return native,
                }
            }
        };
        let platform = choose(pod, name.clone(), platforms).await?;
        let image = pull(&platform).await?;
        if !host.runs(&platform) {
            pod.context.warn(format!("{name} runs as {platform}, emulated on this {host} machine"));
        }
        Ok(image)
    }
}
