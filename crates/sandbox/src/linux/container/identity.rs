//! Becoming a container's user, with its capabilities and no more.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::process::{DumpableBehavior, Gid, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::accounts::Account;
use super::capabilities;
use crate::linux::failure::{Blame, Result};
use crate::linux::ids::{Pool, Range};
use crate::linux::pod::Prepared;
use crate::linux::sys;
use crate::linux::user_namespace::UserNamespace;
use crate::{Error, Privileges};

/// The outer ids of the two users who own things in a container.
#[derive(Clone, Copy)]
pub(super) struct Owners {
    pub(super) root: u32,
    pub(super) user: u32,
    /// The outer ids that have changed places, if the user acts as the pod's keeper.
    pub(super) exchanged: Option<[u32; 2]>,
}

impl Owners {
    pub(super) fn of(account: &Account, pod: &Prepared) -> Self {
        if pod.ids.are_single() {
            return Self { root: 0, user: 0, exchanged: None };
        }
        let usual = pod.ids.users.stand_in(account.uid);
        match pod.keeper.as_ref().map(|keeper| keeper.uid) {
            Some(keeper) if account.uid != 0 && usual != keeper => {
                let root = if keeper == 0 { usual } else { 0 };
                Self { root, user: keeper, exchanged: Some([usual, keeper]) }
            }
            _ => Self { root: 0, user: usual, exchanged: None },
        }
    }
}

/// All that a process takes on before it runs anything of the container's.
pub(super) struct Identity {
    uid: Uid,
    gid: Gid,
    /// Nothing with one id, where the kernel forbids changing them.
    groups: Option<Vec<Gid>>,
    namespace: Option<UserNamespace>,
    capabilities: CapabilitySet,
    /// Whether its capabilities are to count in namespaces of its own alone.
    is_confined: bool,
    no_new_privileges: bool,
}

impl Identity {
    pub(super) fn new(account: &Account, privileges: &Privileges, pod: &Prepared) -> Result<Self> {
        let set_groups = !pod.ids.are_single();
        let capabilities = capabilities::allowed(privileges)?;
        let is_confined = !privileges.privileged
            && capabilities::reach_outside(capabilities, pod.has_own_network);
        let namespace = nested_maps(account, pod, is_confined)?
            .map(|[uids, gids]| UserNamespace::with_maps(&uids, &gids, set_groups))
            .transpose()
            .or_broken("make the container's user namespace")?;
        Ok(Self {
            uid: Uid::from_raw(account.uid),
            gid: Gid::from_raw(account.gid),
            groups: set_groups.then(|| account.groups.iter().copied().map(Gid::from_raw).collect()),
            namespace,
            capabilities,
            is_confined,
            no_new_privileges: privileges.no_new_privileges,
        })
    }

    /// The descriptor that a child must keep in order to [`Identity::assume`] this.
    pub(super) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.namespace.as_ref().map(AsFd::as_fd)
    }

    /// The process must have one thread.
    pub(super) fn assume(&self) -> io::Result<()> {
        self.namespace.as_ref().map_or(Ok(()), UserNamespace::join)?;
        if self.is_confined {
            // It can add mounts to this copy, in which the kernel locks those that are there.
            sys::unshare_mounts()?;
        }
        let held = thread::capabilities(None)?.permitted;
        for capability in (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
            if !self.capabilities.contains(capability) {
                match thread::remove_capability_from_bounding_set(capability) {
                    // This kernel has no more of them.
                    Err(rustix::io::Errno::INVAL) => break,
                    removed => removed?,
                }
            }
        }
        self.groups.as_deref().map_or(Ok(()), thread::set_thread_groups)?;
        thread::set_thread_res_gid(self.gid, self.gid, self.gid)?;
        thread::set_thread_res_uid(self.uid, self.uid, self.uid)?;
        let none = CapabilitySet::empty();
        let kept = if self.uid.is_root() { self.capabilities & held } else { none };
        let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: none };
        thread::set_capabilities(None, sets)?;
        if self.no_new_privileges {
            thread::set_no_new_privs(true)?;
        }
        // A change of user resets this.
        Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
    }
}

/// The maps of users and of groups, unless the outer namespace will do.
fn nested_maps(
    account: &Account,
    pod: &Prepared,
    is_confined: bool,
) -> Result<Option<[Vec<Range>; 2]>> {
    if pod.ids.are_single() {
        let ids = [account.uid, account.gid];
        return Ok((is_confined || ids != [0, 0]).then(|| ids.map(|id| vec![Range::single(id, 0)])));
    }
    let Owners { user, exchanged, .. } = Owners::of(account, pod);
    let stand_in = pod.ids.users.stand_in(account.uid);
    let exchange = |pool: &Pool, pairs: &[(u32, u32)]| {
        pool.exchanging(pairs).map_err(|id| {
            Error::Config(format!(
                "two of the container's ids both need the subordinate id {id}; use ids below {}, \
                 or widen this user's ranges in /etc/subuid and /etc/subgid",
                pool.size()
            ))
        })
    };
    let mut uids =
        exchange(&pod.ids.users, &[(exchanged.map_or(account.uid, |_| stand_in), user)])?;
    let pairs: Vec<_> = account.groups.iter().map(|&g| (g, pod.ids.groups.stand_in(g))).collect();
    let gids = exchange(&pod.ids.groups, &pairs)?;
    if exchanged.is_some() {
        uids.rename(user, account.uid);
    }
    let nested = is_confined || !uids.changes_nothing() || !gids.changes_nothing();
    Ok(nested.then(|| [uids.ranges(), gids.ranges()]))
}
