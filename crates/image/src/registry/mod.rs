//! The OCI distribution protocol.

mod blob;
mod body;
mod challenge;
mod feed;
mod fence;
pub mod http;
mod network;
mod push;
mod repository;
mod retry;
mod transport;

use std::sync::Arc;

use tekrun_diagnosis::{Platform, PullCause, PullFailure};

pub(crate) use self::blob::Blob;
pub(crate) use self::feed::{Incoming, feed};
pub use self::fence::Barred;
pub use self::network::{InvalidNetwork, Network, install_tls};
pub(crate) use self::repository::Repository;
pub use self::retry::Patience;
use self::transport::Connections;
use crate::progress::Report;
use crate::{Description, Digest, Logins, Reference, describe};

/// Reads what registries say about images, with no cache and no layers.
///
/// It costs nothing until its first request. Clones share connections, but never access: each
/// call has only what its own logins give it.
#[derive(Clone, Debug, Default)]
pub struct Client(Arc<Connections>);

impl Client {
    /// A client that waits out failures for as long as `patience` says.
    pub fn new(patience: Patience) -> Self {
        Self::over(Network::default(), patience)
    }

    /// The same, with more authorities or another proxy than the environment gives.
    pub fn over(network: Network, patience: Patience) -> Self {
        Self(Arc::new(Connections::new(patience, network)))
    }

    /// The digest that a reference points at. Registries do not count this as a pull.
    ///
    /// # Errors
    ///
    /// If the registry does not give it.
    pub async fn digest(
        &self,
        reference: &Reference,
        logins: &Logins,
    ) -> Result<Digest, PullFailure> {
        let resolved = self.resolve(reference, logins, &|_| {}).await;
        resolved.map(|(_, root)| root).map_err(|cause| reference.failure(cause))
    }

    /// The digest that a reference points at, and the platforms it offers.
    ///
    /// # Errors
    ///
    /// If the registry does not give the image's documents, or they are not an image's.
    pub async fn platforms(
        &self,
        reference: &Reference,
        logins: &Logins,
    ) -> Result<(Digest, Vec<Platform>), PullFailure> {
        let look_up = async {
            let (repository, root) = self.resolve(reference, logins, &|_| {}).await?;
            let platforms = describe::platforms(&repository, &root).await?;
            Ok((root, platforms))
        };
        look_up.await.map_err(|cause| reference.failure(cause))
    }

    /// The image that a machine of `platform` would get for a reference.
    ///
    /// # Errors
    ///
    /// As for [`Client::platforms`], and if none of the platforms suits.
    pub async fn describe(
        &self,
        reference: &Reference,
        platform: &Platform,
        logins: &Logins,
    ) -> Result<Description, PullFailure> {
        let look_up = async {
            let (repository, root) = self.resolve(reference, logins, &|_| {}).await?;
            Ok(describe::describe(&repository, reference, &root, platform).await?.0)
        };
        look_up.await.map_err(|cause| reference.failure(cause))
    }

    /// Gains access to a reference's repository, and learns what the reference points at.
    pub(crate) async fn resolve<'a>(
        &'a self,
        reference: &'a Reference,
        logins: &'a Logins,
        report: Report<'a>,
    ) -> Result<(Repository<'a>, Digest), PullCause> {
        let repository = self.repository(reference, logins, report).await?;
        let root = repository.resolve().await?;
        Ok((repository, root))
    }

    pub(crate) async fn repository<'a>(
        &'a self,
        reference: &'a Reference,
        logins: &'a Logins,
        report: Report<'a>,
    ) -> Result<Repository<'a>, PullCause> {
        Ok(Repository::new(self.0.link(reference.registry(), report).await?, reference, logins))
    }
}
