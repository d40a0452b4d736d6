//! What a pipeline may do to this machine, which only the user can grant.

use std::collections::BTreeSet;

use tekrun_diagnosis::Cause;

/// Something that `--allow` grants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    /// To share the machine's network.
    HostNetwork,
    /// To mount its files, through `hostPath` volumes.
    HostPath,
    /// To run `privileged` containers.
    Privileged,
}

impl Permission {
    /// Its name after `--allow`.
    pub fn name(self) -> &'static str {
        match self {
            Self::HostNetwork => "host-network",
            Self::HostPath => "host-path",
            Self::Privileged => "privileged",
        }
    }

    /// Why it is not granted by default.
    pub(crate) fn danger(self) -> &'static str {
        match self {
            Self::HostNetwork => "hostNetwork gives the task this machine's localhost and ports",
            Self::HostPath => "a hostPath volume gives the task this machine's files",
            Self::Privileged => "a privileged container can do whatever you can on this machine",
        }
    }

    pub(crate) fn remedy(self) -> String {
        format!("pass `--allow {}` if you trust it", self.name())
    }
}

/// All that the user has granted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Allow {
    /// Those of `--allow`.
    pub permissions: BTreeSet<Permission>,
    /// The ports of this machine's loopback that steps may reach.
    pub host_ports: BTreeSet<u16>,
}

impl Allow {
    pub(crate) fn has(&self, permission: Permission) -> bool {
        self.permissions.contains(&permission)
    }

    /// Pods check again with this, so that a refusal holds even for a run that was never admitted.
    pub(crate) fn require(&self, permission: Permission) -> Result<(), Cause> {
        match self.has(permission) {
            true => Ok(()),
            false => Err(Cause::configuration(permission.danger(), permission.remedy())),
        }
    }
}
