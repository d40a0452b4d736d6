//! Putting a container's files together.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::mount::{MountAttrFlags, MountFlags};

use super::accounts::{self, Account};
use super::identity::Owners;
use super::paths::{Kind, Tree};
use super::{devices, host_image, kernel_files, volume_mounts};
use crate::linux::failure::{Blame, Result};
use crate::linux::pod::Prepared;
use crate::linux::{layer_copies, overlay, sys};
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
        Root::Layers(layers) => from_layers(layers, spec, pod, folder)?,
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

fn from_layers(
    layers: &[PathBuf],
    spec: &ContainerSpec,
    pod: &Prepared,
    folder: &Path,
) -> Result<Built> {
    let flags = if spec.privileges.privileged { MountFlags::empty() } else { MountFlags::NODEV };
    let mount = |layers: &[PathBuf], folder: &Path| {
        overlay::mount(layers, folder, flags).and_then(|(root, _)| sys::open_path(root))
    };
    let root = mount(layers, folder).or_broken("mount the image's layers")?;
    let (passwd, group) = read_accounts(&root).or_config("read the image's users")?;
    let account = accounts::resolve(&spec.user, pod.fs_group, &passwd, &group)?;
    let owners = Owners::of(&account, pod);
    let Some(exchanged) = owners.exchanged else { return Ok(Built { root, account }) };

    let copy = |layer: &PathBuf| layer_copies::get(&pod.layer_copies, layer, exchanged);
    let copies: io::Result<Vec<_>> = layers.iter().map(copy).collect();
    let copies = copies.or_broken(format_args!("copy the image for the user {}", account.uid))?;
    let folder = folder.join("exchanged");
    let root = fs::create_dir(&folder)
        .and_then(|()| mount(&copies, &folder))
        .and_then(|root| {
            std::os::unix::fs::chown(sys::path_of(&root), Some(owners.root), None).map(|()| root)
        })
        .or_broken("mount the image's copy")?;
    Ok(Built { root, account })
}

fn read_accounts(root: &OwnedFd) -> io::Result<(String, String)> {
    let tree = Tree::root(root.as_fd(), 0)?;
    Ok((tree.read("/etc/passwd")?, tree.read("/etc/group")?))
}
