//! A root made of this machine's programs and libraries.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::Path;

use super::accounts::{self, Account};
use super::identity::Owners;
use super::paths::{Kind, Tree};
use super::root::{Built, attributes};
use crate::ContainerSpec;
use crate::host::{LOOKUPS, account_files, home, shown};
use crate::linux::failure::{Blame, Result};
use crate::linux::pod::Prepared;
use crate::linux::sys;

pub(super) fn build(spec: &ContainerSpec, pod: &Prepared, folder: &Path) -> Result<Built> {
    let (passwd, group) = account_files(None);
    let mut account = accounts::resolve(&spec.user, pod.fs_group, &passwd, &group)?;
    account.home = home(account.uid).to_owned();
    let root = assemble(spec, &account, Owners::of(&account, pod), folder);
    Ok(Built { root: root.or_broken("put the host image together")?, account })
}

fn assemble(
    spec: &ContainerSpec,
    account: &Account,
    owners: Owners,
    folder: &Path,
) -> io::Result<OwnedFd> {
    let root = sys::clone_tree(sys::open_path(folder)?, attributes(spec, false))?;
    sys::attach(&root, sys::open_path(folder)?)?;
    chown(folder, Some(owners.root), None)?;
    let tree = Tree::root(root.as_fd(), owners.root)?;
    let make = |path: &str, kind| tree.make(Path::new(path), kind);
    for path in ["/tmp", "/var/tmp"] {
        fs::set_permissions(
            sys::path_of(&make(path, Kind::Folder)?),
            Permissions::from_mode(0o1777),
        )?;
    }
    chown(sys::path_of(&make(&account.home, Kind::Folder)?), Some(owners.user), None)?;
    let (passwd, group) = account_files(Some((account.uid, account.gid)));
    let lookups = LOOKUPS.to_owned();
    for (path, text) in
        [("/etc/passwd", passwd), ("/etc/group", group), ("/etc/nsswitch.conf", lookups)]
    {
        fs::write(sys::path_of(&make(path, Kind::File)?), text)?;
    }
    for path in shown()? {
        // One that is missing, or closed to this user, is of no use to the machine's programs.
        let Ok(source) = sys::open_path(&path) else { continue };
        if let (Ok(target), Some(name)) = (fs::read_link(&path), path.file_name())
            && path.canonicalize()?.starts_with("/usr")
        {
            let above = tree.make(path.parent().unwrap_or(&path), Kind::Folder)?;
            symlink(target, sys::path_of(&above).join(name))?;
        } else {
            tree.mount(sys::clone_tree(source, attributes(spec, true))?, &path)?;
        }
    }
    Ok(root)
}
