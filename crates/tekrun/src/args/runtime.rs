//! The flag that chooses what runs containers.

use clap::{Args, ValueEnum};

#[derive(Debug, Args)]
pub(crate) struct RuntimeChoice {
    /// What runs the containers
    #[arg(long, env = "TEKRUN_RUNTIME", default_value = "auto")]
    pub(crate) runtime: Runtime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Runtime {
    /// The sandbox where it works, and otherwise a daemon
    #[value(alias = "")]
    Auto,
    /// tekrun's own sandbox, with no daemon
    Native,
    /// A Docker or Podman daemon
    #[value(alias = "podman")]
    Docker,
}
