//! Mounting a pod's volumes in a container.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Component;

use rustix::io::Errno;

use super::identity::Owners;
use super::paths::{Kind, Tree};
use super::root::attributes;
use crate::linux::failure::{Blame, Result};
use crate::linux::pod::{Prepared, Source};
use crate::linux::sys;
use crate::{ContainerSpec, Error, FolderKind, Mount};

/// Mounts the volumes, outer ones first. Those that it gives back are yet to be made read-only,
/// as mount points and a working directory may be made in the sandbox's own volumes.
pub(super) fn mount(
    root: Tree<'_>,
    spec: &ContainerSpec,
    pod: &Prepared,
    owners: Owners,
) -> Result<Vec<OwnedFd>> {
    let mut mounts: Vec<&Mount> = spec.mounts.iter().collect();
    mounts.sort_by_key(|mount| {
        mount.destination.components().filter(|part| matches!(part, Component::Normal(_))).count()
    });
    let (mut unsealed, mut adopted) = (Vec::new(), std::collections::HashSet::new());
    for mount in mounts {
        let Mount { volume: name, destination, read_only, .. } = mount;
        let missing = || Error::Config(format!("the pod has no volume named {name:?}"));
        let volume = pod.volumes.get(name).ok_or_else(missing)?;
        if let (Some(keeper), Some([uid, _])) = (&pod.keeper, owners.exchanged)
            && adopted.insert(name)
        {
            keeper.adopt(volume, uid).or_broken(format_args!("prepare the volume {name}"))?;
        }
        let action = format!("mount the volume {name} at {}", destination.display());
        let tree = sys::clone_tree(find(volume, mount)?, attributes(spec, *read_only));
        let tree = tree.or_broken(&action)?;
        root.mount(&tree, destination).or_config(&action)?;
        if *read_only && matches!(volume.kind, FolderKind::Claim | FolderKind::Copy) {
            sys::set_read_only(&tree, false).or_broken(&action)?;
            unsealed.push(tree);
        }
    }
    Ok(unsealed)
}

fn find(volume: &Source, mount: &Mount) -> Result<OwnedFd> {
    let (name, sub_path) = (&mount.volume, mount.sub_path.display());
    let top = sys::open_path(&volume.path).or_config(format_args!("open the volume {name}"))?;
    if mount.sub_path.as_os_str().is_empty() {
        return Ok(top);
    }
    match Tree::volume(top.as_fd()).make(&mount.sub_path, Kind::Folder) {
        Err(Errno::XDEV) => Err(Error::Config(format!(
            "the subPath {sub_path} leads out of the volume {name}; it must be relative, and so \
             must any link in it"
        ))),
        found => found.or_config(format_args!("use the subPath {sub_path} of the volume {name}")),
    }
}
