//! Copies of layers in which two owners have changed places.
//!
//! A container whose user is exchanged with another would see the image's files under the wrong
//! names, so it gets layers with the same exchange. No mount that an ordinary user may make can do
//! this instead.
//!
//! Each layer has a folder, named by a hash of its path. That holds the link `origin`, a finished
//! copy `A-B` for each pair of owners, and a `partial` one while the folder is locked.

use std::collections::HashMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use rustix::buffer::spare_capacity;
use rustix::fs::{AtFlags, CWD, FileType, Timespec, Timestamps, XattrFlags};
use rustix::io::Errno;
use sha2::{Digest, Sha256};

use super::remove_tree;

/// The copy of `layer` in which the two `owners` are exchanged, made if it is missing.
pub(crate) fn get(copies: &Path, layer: &Path, owners: [u32; 2]) -> io::Result<PathBuf> {
    let hash = Sha256::digest(layer.as_os_str().as_bytes());
    let folder = copies.join(hex::encode(hash));
    let copy = folder.join(format!("{}-{}", owners[0], owners[1]));
    if copy.exists() {
        return Ok(copy);
    }
    // Images hold setuid programs, which other users of this machine must not reach.
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let lock = File::open(&folder)?;
    lock.lock()?;
    if !copy.exists() {
        allowing(ErrorKind::AlreadyExists, symlink(layer, folder.join("origin")))?;
        let partial = folder.join("partial");
        remove_tree(&partial)?;
        Copier { owners, linked: HashMap::new() }.copy(layer, &partial)?;
        // After a power cut, a copy with its final name must not have empty files.
        rustix::fs::syncfs(&lock)?;
        fs::rename(partial, &copy)?;
    }
    Ok(copy)
}

pub(crate) fn prune(copies: &Path) -> io::Result<()> {
    if !copies.exists() {
        return Ok(());
    }
    for entry in fs::read_dir(copies)? {
        allowing(ErrorKind::NotFound, prune_layer(&entry?.path()))?;
    }
    Ok(())
}

fn prune_layer(folder: &Path) -> io::Result<()> {
    let (lock, origin) = (File::open(folder)?, folder.join("origin"));
    if !origin.is_symlink() || lock.try_lock().is_err() {
        return Ok(());
    }
    let partial = folder.join("partial");
    remove_tree(&partial)?;
    if origin.try_exists()? {
        return Ok(());
    }
    // Were this cut short, half a copy under its own name would pass for a whole one.
    for entry in fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()? {
        if entry.path() != origin {
            fs::rename(entry.path(), &partial)?;
            remove_tree(&partial)?;
        }
    }
    remove_tree(folder)
}

fn allowing(kind: ErrorKind, outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == kind { Ok(()) } else { Err(error) })
}

struct Copier {
    owners: [u32; 2],
    /// The first copy of each inode that has several names.
    linked: HashMap<u64, PathBuf>,
}

impl Copier {
    fn copy(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let old = from.symlink_metadata()?;
        if !old.is_dir() && old.nlink() > 1 {
            if let Some(first) = self.linked.get(&old.ino()) {
                return fs::hard_link(first, to);
            }
            self.linked.insert(old.ino(), to.to_owned());
        }
        match FileType::from_raw_mode(old.mode()) {
            FileType::Directory => {
                fs::create_dir(to)?;
                for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
                    self.copy(&entry.path(), &to.join(entry.file_name()))?;
                }
            }
            FileType::RegularFile => drop(fs::copy(from, to)?),
            FileType::Symlink => symlink(fs::read_link(from)?, to)?,
            kind => rustix::fs::mknodat(CWD, to, kind, 0.into(), old.rdev())?,
        }
        self.copy_attributes(from, to, &old)
    }

    /// The owner comes first, as changing it clears setuid bits and file capabilities.
    fn copy_attributes(&self, from: &Path, to: &Path, old: &Metadata) -> io::Result<()> {
        let uid = match self.owners {
            [a, b] | [b, a] if old.uid() == a => b,
            _ => old.uid(),
        };
        lchown(to, Some(uid), Some(old.gid()))?;
        if !old.is_symlink() {
            fs::set_permissions(to, Permissions::from_mode(old.mode()))?;
            copy_extended_attributes(from, to)?;
        }
        let time = Timespec { tv_sec: old.mtime(), tv_nsec: old.mtime_nsec() as _ };
        let times = Timestamps { last_access: time, last_modification: time };
        Ok(rustix::fs::utimensat(CWD, to, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }
}

/// Those that an image brings, and overlayfs's marks; not the labels of this machine's policy.
fn copy_extended_attributes(from: &Path, to: &Path) -> io::Result<()> {
    const MOST_BYTES: usize = 64 << 10;
    let mut names = Vec::with_capacity(MOST_BYTES);
    match rustix::fs::llistxattr(from, spare_capacity(&mut names)) {
        Err(Errno::NOTSUP) => return Ok(()),
        listed => listed?,
    };
    let wanted = |name: &&[u8]| name.starts_with(b"user.") || *name == b"security.capability";
    for name in names.split(|&byte| byte == 0).filter(wanted) {
        let mut value = Vec::with_capacity(MOST_BYTES);
        rustix::fs::lgetxattr(from, name, spare_capacity(&mut value))?;
        rustix::fs::lsetxattr(to, name, &value, XattrFlags::empty())?;
    }
    Ok(())
}
