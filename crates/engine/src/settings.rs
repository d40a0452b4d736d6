//! What an operator has chosen for every run.

use jiff::SignedDuration;
use tekrun_diagnosis::Platform;
use tekrun_model::{Defaults, Features};

/// Tekton's settings and tekrun's own. Local runs use the default ones.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// Tekton's `config-defaults`.
    pub defaults: Defaults,
    /// Tekton's `feature-flags`.
    pub features: Features,
    /// How long a node may be unready before the attempts on it count as lost.
    pub node_loss_grace: SignedDuration,
    /// The platforms of nodes that an autoscaler can add.
    pub extra_platforms: Vec<Platform>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            defaults: Defaults::default(),
            features: Features::default(),
            node_loss_grace: SignedDuration::from_secs(30),
            extra_platforms: Vec::new(),
        }
    }
}
