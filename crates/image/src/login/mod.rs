//! Which logins there are for an image.

mod docker;
mod entry;
mod secret;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use self::entry::Credential;
pub use self::secret::InvalidPullSecret;
use self::{docker::DockerConfig, secret::Keyring};
use crate::Reference;

/// The logins that a pull may use: pull secrets first, then Docker's config. The default has none.
///
/// Nothing is read from disk, and no credential helper is run, until a registry asks for a login.
#[derive(Clone, Default)]
pub struct Logins {
    secrets: Keyring,
    docker: Option<Arc<DockerConfig>>,
}

/// A login that matches an image.
#[derive(Clone)]
pub(crate) struct Login {
    /// Where it comes from, for messages.
    pub(crate) source: String,
    /// The login, or why it cannot be read.
    pub(crate) credential: Result<Credential, String>,
}

impl Logins {
    /// The logins of `docker login`: those in `$DOCKER_CONFIG`, or else in `~/.docker`.
    pub fn from_env() -> Self {
        let named = std::env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty());
        let folder =
            named.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".docker")));
        folder.map(Self::from_docker_config).unwrap_or_default()
    }

    /// The logins of the `config.json` in `folder`, which need not exist.
    pub fn from_docker_config(folder: impl Into<PathBuf>) -> Self {
        let docker = DockerConfig::new(folder.into().join("config.json"));
        Self { secrets: Keyring::default(), docker: Some(Arc::new(docker)) }
    }

    /// Adds the logins of a Secret, given the value of its `.dockerconfigjson` or `.dockercfg`.
    ///
    /// # Errors
    ///
    /// If `content` has neither format. Nothing is added then.
    pub fn add_pull_secret(&mut self, name: &str, content: &[u8]) -> Result<(), InvalidPullSecret> {
        self.secrets.add(name, content)
    }

    /// Adds the logins of a Secret as a kubelet reads it, by its type. `value` gives a key's data.
    ///
    /// # Errors
    ///
    /// If a kubelet would pass it over. Nothing is added then.
    pub fn add_typed_secret<'a>(
        &mut self,
        name: &str,
        kind: &str,
        value: impl FnOnce(&str) -> Option<&'a [u8]>,
    ) -> Result<(), InvalidPullSecret> {
        self.secrets.add_typed(name, kind, value)
    }

    /// The hosts and paths that the pull secrets are for.
    pub fn scopes(&self) -> Vec<String> {
        self.secrets.scopes()
    }

    /// Each login that pull secrets have for an image, alone, in the order in which they are tried.
    pub fn each_for(&self, image: &Reference) -> Vec<Self> {
        self.secrets.each_for(image).map(|secrets| Self { secrets, docker: None }).collect()
    }

    /// The logins to try for an image, in order.
    pub(crate) async fn matching(&self, image: &Reference) -> Vec<Login> {
        let mut logins = self.secrets.matching(image);
        if let Some(docker) = &self.docker {
            logins.extend(docker.login(image.registry()).await);
        }
        logins
    }
}

impl fmt::Debug for Logins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Logins").finish_non_exhaustive()
    }
}

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.credential {
            Ok(_) => f.write_str(&self.source),
            Err(problem) => write!(f, "{} (which {problem})", self.source),
        }
    }
}
