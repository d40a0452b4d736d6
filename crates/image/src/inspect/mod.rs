//! Looks into images without pulling them, and remembers what it saw.

mod files;
mod notes;

use std::collections::HashMap;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tekrun_diagnosis::{Platform, PullCause, PullFailure};
use tokio::sync::Semaphore;

pub use self::files::{ImageFiles, View};
use self::notes::Notes;
use crate::describe::{self, Document, Documents};
use crate::error::{Fault, bad_image};
use crate::layer::{self, Listing};
use crate::manifest::Layer;
use crate::registry::{Blob, Repository, feed};
use crate::tasks::{Turns, blocking};
use crate::{Client, Digest, Logins, Options, Reference, wait};

/// The most that is downloaded to list the files of one image.
const MAX_IMAGE_GIB: u64 = 4;
const DOWNLOADS: usize = 6;

/// What a reference points at.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Survey {
    /// The index, or the manifest if there is no index.
    pub digest: Digest,
    /// The platforms that it offers.
    pub platforms: Vec<Platform>,
    /// The manifests of its images.
    pub children: Vec<Digest>,
}

/// Reads images through a cache on disk. A tag is always asked for anew, unless it is offline.
#[derive(Debug)]
pub struct Inspector {
    /// There is none offline.
    client: Option<Client>,
    notes: Notes,
    turns: Turns,
    downloads: Semaphore,
    /// When a long wait for each registry was last logged.
    last_notices: Mutex<HashMap<String, Instant>>,
}

/// The documents of one image: from the notes, or else from its repository.
struct Library<'a> {
    notes: &'a Notes,
    repository: Option<Repository<'a>>,
}

fn not_cached() -> PullCause {
    PullCause::NotCached { wanted: Platform::host(), offline: true }
}

impl<'a> Library<'a> {
    fn repository(&self) -> Result<&Repository<'a>, PullCause> {
        self.repository.as_ref().ok_or_else(not_cached)
    }
}

impl Documents for Library<'_> {
    type Error = PullCause;

    async fn read(&self, kind: Document, digest: &Digest) -> Result<Vec<u8>, PullCause> {
        if let Some(content) = self.notes.document(digest) {
            return Ok(content);
        }
        let content = self.repository()?.read(kind, digest).await?;
        self.notes.put_document(digest, &content);
        Ok(content)
    }
}

/// Each lookup fails if the registry, or offline the cache, does not give what it needs.
impl Inspector {
    /// Keeps what it learns in `folder`, which it makes when it needs to.
    pub fn new(folder: &Path, options: Options) -> Self {
        Self {
            client: (!options.offline).then(|| Client::new(options.patience)),
            notes: Notes::new(folder),
            turns: Turns::default(),
            downloads: Semaphore::new(DOWNLOADS),
            last_notices: Mutex::default(),
        }
    }

    /// Awaits a lookup, and logs a long wait: once for a registry, however many lookups wait for it.
    async fn with_notices<T>(
        &self,
        reference: &Reference,
        look_up: Pin<Box<impl Future<Output = T>>>,
    ) -> T {
        let registry = reference.registry();
        let notify = |waited| {
            let mut last_notices = self.last_notices.lock();
            let last = last_notices.get(registry);
            if last.is_none_or(|last| last.elapsed() >= wait::BETWEEN_NOTICES / 2) {
                last_notices.insert(registry.to_owned(), Instant::now());
                wait::log(format_args!("the registry {registry}"), waited);
            }
        };
        wait::with_notices(look_up, notify).await
    }

    async fn library<'a>(
        &'a self,
        reference: &'a Reference,
        logins: &'a Logins,
    ) -> Result<Library<'a>, PullCause> {
        let repository = match &self.client {
            Some(client) => Some(client.repository(reference, logins, &|_| {}).await?),
            None => None,
        };
        Ok(Library { notes: &self.notes, repository })
    }

    /// What a reference points at, for these logins or for anyone.
    ///
    /// Offline, an image that took a login is denied to anyone, and shown for any logins.
    pub async fn survey(
        &self,
        reference: &Reference,
        logins: Option<&Logins>,
    ) -> Result<Survey, PullFailure> {
        let nobody = Logins::default();
        let look_up = async {
            let library = self.library(reference, logins.unwrap_or(&nobody)).await?;
            let digest = match (&library.repository, self.notes.name(reference)) {
                (Some(repository), _) => {
                    let digest = repository.resolve().await?;
                    self.notes.put_name(reference, &digest, logins.is_some());
                    digest
                }
                (None, Some((_, true))) if logins.is_none() => {
                    let registry = reference.registry().to_owned();
                    return Err(PullCause::Denied { registry, tried: Vec::new() });
                }
                (None, known) => known.ok_or_else(not_cached)?.0,
            };
            let platforms = describe::platforms(&library, &digest).await?;
            let children = describe::children(&library, &digest).await?;
            Ok(Survey { digest, platforms, children })
        };
        self.with_notices(reference, Box::pin(look_up)).await.map_err(|cause| {
            if matches!(cause, PullCause::NotFound { .. }) {
                self.notes.forget_name(reference);
            }
            reference.failure(cause)
        })
    }

    /// The tags of a reference's repository.
    pub async fn tags(
        &self,
        reference: &Reference,
        logins: &Logins,
    ) -> Result<Vec<String>, PullFailure> {
        let list = async { self.library(reference, logins).await?.repository()?.tags().await };
        self.with_notices(reference, Box::pin(list)).await.map_err(|cause| reference.failure(cause))
    }

    /// The files of the image that a surveyed reference offers for one of its platforms.
    pub async fn files(
        &self,
        reference: &Reference,
        survey: &Survey,
        platform: &Platform,
        logins: &Logins,
    ) -> Result<ImageFiles, PullFailure> {
        let look_up = async {
            let library = self.library(reference, logins).await?;
            let (description, layers) =
                describe::describe(&library, reference, &survey.digest, platform).await?;
            let size = layers.iter().fold(0, |sum: u64, layer| sum.saturating_add(layer.size));
            if size > MAX_IMAGE_GIB << 30 {
                return Err(bad_image(format!("it is larger than {MAX_IMAGE_GIB} GiB")));
            }
            let layers = try_join_all(layers.iter().map(|it| self.listing(&library, it))).await?;
            Ok(ImageFiles { config: description.config, layers })
        };
        self.with_notices(reference, Box::pin(look_up))
            .await
            .map_err(|cause| reference.failure(cause))
    }

    async fn listing(
        &self,
        library: &Library<'_>,
        layer: &Layer,
    ) -> Result<Arc<Listing>, PullCause> {
        let _turn = self.turns.take(&layer.digest).await;
        let _slot = self.downloads.acquire().await;
        let (notes, digest) = (self.notes.clone(), layer.digest.clone());
        if let Some(listing) = blocking(move || notes.listing(&digest)).await {
            return Ok(Arc::new(listing));
        }
        let blob = Blob::open(library.repository()?, layer).await?;
        let (notes, layer) = (self.notes.clone(), layer.clone());
        let list = move |blob| {
            layer::list(blob, &layer).inspect(|listing| notes.put_listing(&layer.digest, listing))
        };
        match feed(blob, |_| {}, |blob| blocking(move || list(blob))).await {
            Ok(listing) => Ok(Arc::new(listing)),
            Err(Fault::Pull(cause)) => Err(cause),
            Err(Fault::Cache(error)) => Err(bad_image(error.to_string())),
        }
    }

    /// Forgets what no lookup has used for a time, and gives the bytes that this freed.
    pub fn prune(&self, unused_for: Duration) -> u64 {
        self.notes.prune(unused_for)
    }
}
