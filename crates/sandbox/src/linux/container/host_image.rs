//! A root made of this machine's programs and libraries.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use super::accounts::{self, Account};
use super::identity::Owners;
use super::paths::{Kind, Tree};
use super::root::{Built, attributes};
use crate::ContainerSpec;
use crate::linux::failure::{Blame, Result};
use crate::linux::pod::Prepared;
use crate::linux::sys;

const PROGRAMS: [&str; 8] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];

/// What programs need from `/etc`. It is a list of what to show, as the rest may hold secrets.
const SETTINGS: [&str; 22] = [
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "fonts",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "localtime",
    "mime.types",
    "os-release",
    "perl",
    "pki/ca-trust",
    "pki/java",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    "terminfo",
];

/// The same for names that end in a version, such as `python3.11`.
const VERSIONED_SETTINGS: [&str; 3] = ["java", "ld-musl", "python"];

const NOBODY: u32 = 65534;

pub(super) fn build(spec: &ContainerSpec, pod: &Prepared, folder: &Path) -> Result<Built> {
    let (passwd, group) = account_files(None);
    let mut account = accounts::resolve(&spec.user, pod.fs_group, &passwd, &group)?;
    account.home = home(account.uid).to_owned();
    let root = assemble(spec, &account, Owners::of(&account, pod), folder);
    Ok(Built { root: root.or_broken("put the host image together")?, account })
}

fn home(uid: u32) -> &'static str {
    if uid == 0 { "/root" } else { "/home/step" }
}

/// `/etc/passwd` and `/etc/group`. Any user gets a name, since `ssh` and others insist on one.
fn account_files(account: Option<&Account>) -> (String, String) {
    let person = |name, uid, gid| format!("{name}:x:{uid}:{gid}::{}:/bin/sh\n", home(uid));
    let mut passwd = person("root", 0, 0) + &person("nobody", NOBODY, NOBODY);
    let mut group = format!("root:x:0:\nnogroup:x:{NOBODY}:\n");
    if let Some(&Account { uid, gid, .. }) = account {
        if ![0, NOBODY].contains(&uid) {
            passwd += &person("step", uid, gid);
        }
        if ![0, NOBODY].contains(&gid) {
            group += &format!("step:x:{gid}:\n");
        }
    }
    (passwd, group)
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
    let (passwd, group) = account_files(Some(account));
    let lookups = "passwd: files\ngroup: files\nhosts: files dns\n".to_owned();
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

fn shown() -> io::Result<Vec<PathBuf>> {
    let settings = SETTINGS.iter().map(|name| Path::new("/etc").join(name));
    let mut paths: Vec<_> = PROGRAMS.iter().map(PathBuf::from).chain(settings).collect();
    for entry in fs::read_dir("/etc")? {
        let entry = entry?;
        let name = entry.file_name();
        if VERSIONED_SETTINGS.iter().any(|start| name.to_string_lossy().starts_with(start)) {
            paths.push(entry.path());
        }
    }
    Ok(paths)
}
