//! Getting the rights that containers need.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use rustix::mount::{MountAttrFlags, MountFlags};
use rustix::thread::{CapabilitySet, UnshareFlags};
use tekrun_diagnosis::Platform;

use super::failure::{Blame, Result};
use super::ids::Ids;
use super::pod::{Machine, Order};
use super::user_namespace::UserNamespace;
use super::{Pod, doctor, emulation, layer_copies, overlay, ownership, sys, wire};
use crate::{Check, PodSpec, Unavailable};

/// The right to start pods. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Sandbox(Arc<Facts>);

#[derive(Debug)]
pub(super) struct Facts {
    pub(super) machine: Machine,
    /// Whether this process has moved into a user namespace.
    pub(super) rootless: bool,
    /// Why there are no subordinate ids.
    pub(super) one_id_because: Option<String>,
    /// This program, to run again for each pod.
    program: OwnedFd,
}

/// Makes this process able to start pods. It must still have one thread.
///
/// An ordinary user's process moves into a user namespace for good. There it is root, and its
/// subordinate ids follow from 1, so it can unpack, read and delete files of any owner that a
/// container has. Its children are in there too. On failure the process is as it was.
pub fn enter() -> Result<Sandbox, Unavailable> {
    check_kernel()?;
    let (namespace, one_id_because) = if is_administrator() {
        (None, None)
    } else {
        match UserNamespace::with_subordinate_ids() {
            Ok(namespace) => (Some(namespace), None),
            Err(why) => (Some(UserNamespace::with_one_id().map_err(refusal)?), Some(why)),
        }
    };
    rehearse(namespace.as_ref())?;
    if let Some(namespace) = &namespace {
        namespace.join().map_err(refusal)?;
    }
    let ids = Ids::of_this_process().map_err(refusal)?;
    Ok(Sandbox(Arc::new(Facts {
        machine: Machine { ids, entered: ownership::now() },
        rootless: namespace.is_some(),
        one_id_because: one_id_because.map(|why| why.to_string()),
        program: read_only_program().or_else(|_| sys::open_path(SELF)).map_err(refusal)?,
    })))
}

impl Sandbox {
    /// Starts a pod with no containers yet.
    pub async fn start_pod(&self, spec: PodSpec) -> Result<Pod> {
        let spec = with_absolute_paths(spec).or_config("place the pod's folders")?;
        let order = Order { spec, machine: self.0.machine.clone() };
        Pod::launch(&sys::path_of(&self.0.program), &order).await
    }

    /// Whether there is one user and one group only. Containers still run as any user, but own
    /// every file, have no further groups, and cannot `chown` or `su`.
    pub fn has_one_id(&self) -> bool {
        self.0.machine.ids.are_single()
    }

    /// Whether containers can run programs of `platform`, natively or through `binfmt_misc`.
    /// This starts a process and waits for it.
    pub fn runs(&self, platform: &Platform) -> bool {
        emulation::runs(platform)
    }

    /// The platforms for which [`Sandbox::runs`] holds, other than the machine's own.
    pub fn other_platforms(&self) -> Vec<Platform> {
        emulation::other_platforms()
    }

    /// Tries out what pods need, in the folder that would be their [`PodSpec::scratch`].
    pub async fn checks(&self, scratch: &Path) -> Vec<Check> {
        doctor::checks(self, &self.0, scratch).await
    }

    /// Removes from a [`PodSpec::layer_copies`] folder the copies of layers that no longer
    /// exist, and copies that were never finished. Pods may be running.
    pub fn prune_layer_copies(&self, folder: &Path) -> io::Result<()> {
        layer_copies::prune(folder)
    }
}

const SELF: &str = "/proc/self/exe";

fn with_absolute_paths(mut spec: PodSpec) -> io::Result<PodSpec> {
    let folders = spec.volumes.values_mut().filter_map(|volume| match volume {
        crate::Volume::Folder { path, .. } => Some(path),
        crate::Volume::Empty { .. } => None,
    });
    let others = [&mut spec.scratch, &mut spec.layer_copies].into_iter();
    for path in folders.chain(others).chain(&mut spec.own_folders).chain(&mut spec.keep_id_for) {
        *path = std::path::absolute(&path)?;
    }
    Ok(spec)
}

fn check_kernel() -> Result<(), Unavailable> {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let numbers = release.split(|c: char| !c.is_ascii_digit()).map_while(|n| n.parse::<u32>().ok());
    if numbers.take(2).lt([5, 12]) { Err(Unavailable::OldKernel(release)) } else { Ok(()) }
}

fn is_administrator() -> bool {
    let held = rustix::thread::capabilities(None).map(|sets| sets.effective);
    rustix::process::geteuid().is_root()
        && held.is_ok_and(|held| held.contains(CapabilitySet::SYS_ADMIN))
}

/// The kernel gives the same error whoever forbids a namespace, so its settings must tell.
fn refusal(error: io::Error) -> Unavailable {
    let is = |name: &str, value: &str| {
        let path = Path::new("/proc/sys").join(name.replace('.', "/"));
        fs::read_to_string(path).is_ok_and(|text| text.trim() == value)
    };
    let switches = ["user.max_user_namespaces", "kernel.unprivileged_userns_clone"];
    if let Some(name) = switches.into_iter().find(|name| is(name, "0")) {
        Unavailable::Sysctl(name.into())
    } else if error.kind() == io::ErrorKind::StorageFull {
        // The kernel's word for it is "No space left on device".
        Unavailable::NamespaceLimit
    } else if is("kernel.apparmor_restrict_unprivileged_userns", "1") {
        Unavailable::AppArmor
    } else {
        Unavailable::Refused(error.to_string())
    }
}

/// Makes a container's mounts in a child, since joining a user namespace cannot be undone.
fn rehearse(namespace: Option<&UserNamespace>) -> Result<(), Unavailable> {
    let (ours, theirs) = UnixStream::pair().map_err(refusal)?;
    let keep: Vec<_> = namespace.map(AsFd::as_fd).into_iter().chain([theirs.as_fd()]).collect();
    let tell = |outcome: Result<(), Unavailable>| wire::send(&theirs, &outcome).is_err().into();
    let child = sys::fork(&keep, || {
        namespace
            .map_or(Ok(()), UserNamespace::join)
            .and_then(|()| sys::unshare(UnshareFlags::NEWPID))
            .and_then(|()| sys::fork(&[theirs.as_fd()], || tell(try_mounts())))
            .and_then(sys::wait)
            .unwrap_or_else(|error| tell(Err(refusal(error))))
    });
    drop(theirs);
    child.and_then(sys::wait).and_then(|_| wire::receive(&ours)).map_err(refusal)?
}

fn try_mounts() -> Result<(), Unavailable> {
    // Any folder will do that exists on every machine and is not needed meanwhile.
    let folder = Path::new("/dev");
    sys::unshare_mounts()
        .and_then(|()| sys::new_mount("proc", &[], MountAttrFlags::empty()))
        .and_then(|_| sys::mount_tmpfs(folder, "700"))
        .map_err(refusal)?;
    let mounted = overlay::mount(&[], folder, MountFlags::empty());
    mounted.map(drop).map_err(|error| Unavailable::NoOverlay(error.to_string()))
}

/// This program on a read-only mount. A container reaches the program of its process 1 through
/// `/proc/self/exe`, often as the file's owner. A program out of the caller's reach has no such
/// mount, but is hardly the caller's either.
fn read_only_program() -> io::Result<OwnedFd> {
    let path: PathBuf = fs::read_link(SELF)?;
    sys::on_spare_thread(|| {
        sys::unshare_mounts()?;
        sys::clone_tree(sys::open_path(&path)?, MountAttrFlags::MOUNT_ATTR_RDONLY)
    })
}
