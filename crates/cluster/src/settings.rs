//! The ConfigMaps that steer the controller.

use std::sync::Arc;

use tekrun_image::Rewrite;
use tokio::sync::watch;

/// The settings as they stand, which change with their ConfigMaps.
pub type LiveSettings = watch::Receiver<Arc<Settings>>;

/// Everything that an operator can set without restarting the controller.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// What bears on decisions about runs.
    pub engine: tekrun_engine::Settings,
    /// How the controller reaches registries.
    pub registries: Registries,
}

/// How the controller reaches registries. Nodes have their own settings for that.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registries {
    /// `registry-ca`: more authorities to trust, in PEM.
    pub authorities: String,
    /// `registry-proxy`: the URL of a proxy.
    pub proxy: Option<String>,
    /// `registry-no-proxy`: the hosts to reach without it, as in `NO_PROXY`.
    pub no_proxy: String,
    /// `registry-mirrors`: `OLD=NEW`, one to a line.
    pub mirrors: Vec<Rewrite>,
}
