//! Getting images into the daemon, which need not reach or trust any registry.

mod archive;
mod host;
mod program;

use serde::Deserialize;
use tekrun_diagnosis::Platform;
use tekrun_image::{Config, Digest, Image, Reference};

use self::archive::Layer;
pub(crate) use self::program::Program;
use crate::Daemon;
use crate::error::{Result, blocking, cannot};
use crate::ledger::IMAGES;

/// An image that the daemon has of itself, as after `docker build`.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct OwnImage {
    /// Its id in the daemon.
    pub id: String,
    config: Option<Config>,
    os: String,
    architecture: String,
    variant: Option<String>,
}

impl OwnImage {
    /// How it asks to be run.
    pub fn config(&self) -> Config {
        self.config.clone().unwrap_or_default()
    }

    /// What it is built for.
    pub fn platform(&self) -> Platform {
        Platform::new(&self.os, &self.architecture, self.variant.as_deref())
    }
}

impl Daemon {
    /// The image that the daemon has under this name, if any.
    pub async fn own_image(&self, reference: &Reference) -> Result<Option<OwnImage>> {
        match (self.inspect(&reference.canonical().to_string()).await?, reference.digest()) {
            // A run records such an image by its id.
            (None, Some(id)) => self.inspect(&id.to_string()).await,
            (found, _) => Ok(found),
        }
    }

    async fn inspect(&self, name: &str) -> Result<Option<OwnImage>> {
        match self.api().get(&format!("/images/{name}/json")).await {
            Err(fault) if fault.is_not_found() => Ok(None),
            found => found.map(Some).map_err(cannot(format!("look for {name} in the daemon"))),
        }
    }

    /// Loads an image that was pulled as archives, unless the daemon has it from an earlier time,
    /// and gives its name there.
    pub async fn load(&self, image: &Image) -> Result<String> {
        let digests = image.diff_ids().iter().cloned();
        let layers: Vec<_> =
            digests.zip(image.layers()).map(|(id, it)| Layer::File(id, it.clone())).collect();
        let (key, what) =
            (format!("{:?}", image.diff_ids()), image.description().reference.to_string());
        self.provide(&key, &what, || Ok(layers)).await
    }

    /// The name of the image that holds the step program and nothing else.
    pub(crate) async fn program_image(&self) -> Result<String> {
        let program = self.program().clone();
        self.provide(self.program().key(), "the step program", move || Ok(vec![program.layer()?]))
            .await
    }

    /// Gives the name of the image that `key` stands for. `layers` blocks, and is seldom needed.
    async fn provide(
        &self,
        key: &str,
        what: &str,
        layers: impl FnOnce() -> std::io::Result<Vec<Layer>> + Send + 'static,
    ) -> Result<String> {
        let tag = format!("{:.24}", Digest::of(key.as_bytes()).hex());
        let (ledger, action) = (self.0.ledger.clone(), format!("load {what} into the daemon"));
        let (name, loaded) =
            (ledger.image(&tag), self.0.images.lock().entry(tag.clone()).or_default().clone());
        let load = async || {
            let entry =
                blocking(move || ledger.hold(IMAGES, &tag)).await.map_err(cannot(&action))?;
            if self.inspect(&name).await?.is_none() {
                let layers = blocking(layers).await.map_err(cannot(&action))?;
                archive::load(self, &name, layers).await.map_err(cannot(&action))?;
            }
            Result::<_>::Ok(entry)
        };
        loaded.get_or_try_init(load).await?;
        Ok(name)
    }
}
