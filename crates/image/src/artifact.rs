//! Small things that are kept as images, with one annotated layer for each, such as Tekton's bundles.

use std::collections::HashMap;

use tekrun_diagnosis::{PullCause, PullFailure};

use crate::describe::{Document, Documents};
use crate::error::bad_image;
use crate::manifest::{Descriptor, Manifest};
use crate::{Client, Digest, Logins, Reference};

/// What the maker of a layer says about it.
pub type Annotations = HashMap<String, String>;

/// One layer of an image, and what the others are.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Artifact {
    /// What the reference points at.
    pub digest: Digest,
    /// Those of every layer.
    pub annotations: Vec<Annotations>,
    /// The first layer that was wanted, verified and still packed.
    pub layer: Option<Vec<u8>>,
}

async fn layers(
    documents: &impl Documents<Error = PullCause>,
    root: &Digest,
) -> Result<Vec<Descriptor>, PullCause> {
    let mut manifest = Manifest::parse(&documents.read(Document::Manifest, root).await?)?;
    if let Manifest::Index(entries) = &manifest
        && let Some(first) = entries.iter().find(|entry| !entry.is_attachment())
    {
        manifest = Manifest::parse(&documents.read(Document::Manifest, &first.digest).await?)?;
    }
    match manifest {
        Manifest::Image(image) => Ok(image.layers),
        Manifest::Index(_) => Err(bad_image("its index lists no image")),
    }
}

impl Client {
    /// Reads one layer whole. It may be as large as an image's config.
    ///
    /// # Errors
    ///
    /// If the registry does not give the manifest or that layer.
    pub async fn artifact(
        &self,
        reference: &Reference,
        logins: &Logins,
        is_wanted: impl Fn(&Annotations) -> bool,
    ) -> Result<Artifact, PullFailure> {
        let look_up = async {
            let (repository, digest) = self.resolve(reference, logins, &|_| {}).await?;
            let layers = layers(&repository, &digest).await?;
            let layer = match layers.iter().find(|layer| is_wanted(&layer.annotations)) {
                Some(wanted) => Some(repository.read(Document::Config, &wanted.digest).await?),
                None => None,
            };
            let annotations = layers.into_iter().map(|layer| layer.annotations).collect();
            Ok(Artifact { digest, annotations, layer })
        };
        look_up.await.map_err(|cause| reference.failure(cause))
    }
}
