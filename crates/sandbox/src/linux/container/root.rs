//! Putting a container's files together.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::mount::MountAttrFlags;

use super::accounts::Account;
use super::identity::Owners;
use super::paths::{Kind, Tree};
use super::{devices, host_image, image_root, kernel_files, volume_mounts};
use crate::linux::failure::{Blame, Result};
use crate::linux::pod::Prepared;
use crate::linux::sys;
use crate::{ContainerSpec, Root};

/// A root that lacks only `/proc` and its cgroup, which its process 1 must mount.
pub(super) struct Built {
    pub(super) root: OwnedFd,
    pub(super) account: Account,
}

/// Builds the root in `folder`, in this process's mount namespace.
pub(super) fn build(spec: &ContainerSpec, pod: &Prepared, folder: &Path) -> Result<Built> {
    fs::create_dir(folder).or_broken("make the container's folder")?;
    let Built { root, account } = match &spec.root {
        Root::Host => host_image::build(spec, pod, folder)?,
        Root::Layers(layers) => image_root::build(layers, spec, pod, folder)?,
    };
    let owners = Owners::of(&account, pod);
    let tree = Tree::root(root.as_fd(), owners.root).or_broken("read the container's root")?;
    let privileged = spec.privileges.privileged;
    devices::mount(tree, owners.root, privileged, pod).or_broken("mount /dev")?;
    kernel_files::mount_sys(tree, privileged).or_broken("mount /sys")?;
    for name in crate::names::FILES {
        // The kubelet mounts `hosts` itself, so a read-only root does not cover it. All belong to
        // the pod's root, whom an exchanged user would pass for.
        let is_covered = spec.privileges.read_only_root && name != "hosts";
        let read_only = is_covered || owners.exchanged.is_some();
        sys::open_path(pod.memory.join(name))
            .and_then(|file| sys::clone_tree(file, attributes(spec, read_only)))
            .and_then(|file| tree.mount(file, Path::new("/etc").join(name)))
            .or_config(format_args!("provide /etc/{name}"))?;
    }
    let unsealed = volume_mounts::mount(tree, spec, pod, owners)?;
    (tree.made_by(owners.user).make(&spec.working_dir, Kind::Folder))
        .or_config(format_args!("make the working directory {}", spec.working_dir.display()))?;
    for mount in unsealed.iter().chain(spec.privileges.read_only_root.then_some(&root)) {
        sys::set_read_only(mount, true).or_broken("make a mount read-only")?;
    }
    Ok(Built { root, account })
}

/// With no device cgroup, it is `nodev` on every mount that keeps root's `mknod` harmless.
pub(super) fn attributes(spec: &ContainerSpec, read_only: bool) -> MountAttrFlags {
    let mut attributes = MountAttrFlags::empty();
    attributes.set(MountAttrFlags::MOUNT_ATTR_NODEV, !spec.privileges.privileged);
    attributes.set(MountAttrFlags::MOUNT_ATTR_RDONLY, read_only);
    attributes
}
