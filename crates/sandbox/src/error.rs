//! Why there is no sandbox, and why a pod or container did not start.

use serde::{Deserialize, Serialize};

/// Why a pod or container did not start, or could not be reached.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Error {
    /// The spec cannot be carried out, as with an unknown user. Other specs may work.
    /// A remedy, where one is known, follows the last semicolon.
    #[error("{0}")]
    Config(String),
    /// The sandbox itself failed, as on a full disk.
    #[error("the sandbox failed: {0}")]
    Broken(String),
    /// A daemon that runs the containers failed, or is out of reach. The message is whole.
    #[error("{0}")]
    Daemon(String),
}

/// Why this machine cannot run containers for this user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Unavailable {
    /// The system has no namespaces at all.
    #[error("tekrun's own sandbox needs Linux")]
    NotLinux,
    /// The kernel lacks system calls that the sandbox uses.
    #[error("Linux {0} is too old")]
    OldKernel(String),
    /// This kernel setting is 0.
    #[error("user namespaces are turned off by the setting {0}")]
    Sysctl(String),
    /// A limit on namespaces is reached, here or in an outer user namespace.
    #[error("no further namespace may be made")]
    NamespaceLimit,
    /// AppArmor gives a user namespace of an unknown program no capabilities.
    #[error("AppArmor restricts user namespaces")]
    AppArmor,
    /// Something else refuses namespaces or mounts, as inside most containers.
    #[error("namespaces are refused here: {0}")]
    Refused(String),
    /// The overlay file system cannot be mounted.
    #[error("the overlay file system does not work: {0}")]
    NoOverlay(String),
}

impl Unavailable {
    /// What the user can do about it.
    pub fn remedy(&self) -> String {
        match self {
            Self::NotLinux => "use Docker or Podman, with `--runtime docker`".into(),
            Self::OldKernel(_) => "use Linux 5.12 or later".into(),
            Self::Sysctl(name) => {
                let value = if name.contains("max_") { 15000 } else { 1 };
                format!("run `sudo sysctl -w {name}={value}`")
            }
            Self::NamespaceLimit => "raise the limits in /proc/sys/user, such as \
                user.max_user_namespaces; in a container, also those of the machine around it"
                .into(),
            Self::AppArmor => "give tekrun an AppArmor profile with the rule `userns,`, or run \
                `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`"
                .into(),
            Self::Refused(_) => {
                "if this is a container, make it privileged or run tekrun outside it".into()
            }
            Self::NoOverlay(_) => "run `sudo modprobe overlay`".into(),
        }
    }
}
