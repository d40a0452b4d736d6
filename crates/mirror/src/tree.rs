//! Reaches the entries of a folder through no link.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, Dir, Mode, OFlags};
use rustix::io::Errno;

use crate::Flaws;
use crate::stamp::{Kind, Stamp};

/// A folder, whose own path is the empty one.
#[derive(Debug)]
pub(crate) struct Tree {
    pub(crate) top: OwnedFd,
    hidden: Vec<PathBuf>,
}

/// Where an entry is, or would be.
pub(crate) struct Place<'a> {
    pub(crate) parent: OwnedFd,
    pub(crate) name: &'a OsStr,
}

pub(crate) fn mode(bits: u32) -> Mode {
    Mode::from_raw_mode(bits as _)
}

/// Neither follows a link nor waits for a pipe.
fn open(parent: impl AsFd, name: &OsStr, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::openat(parent, name, flags, mode(0o600))
}

/// An entry that goes while it is looked at is no flaw.
pub(crate) fn unless_gone(outcome: io::Result<()>) -> io::Result<()> {
    outcome
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl Place<'_> {
    pub(crate) fn open(&self, flags: OFlags) -> io::Result<OwnedFd> {
        Ok(open(&self.parent, self.name, flags)?)
    }

    pub(crate) fn stamp(&self) -> Option<Stamp> {
        Stamp::of(&rustix::fs::statat(&self.parent, self.name, AtFlags::SYMLINK_NOFOLLOW).ok()?)
    }
}

impl Tree {
    pub(crate) fn open(folder: &Path, hidden: Vec<PathBuf>) -> io::Result<Self> {
        let top = rustix::fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { top, hidden })
    }

    pub(crate) fn hides(&self, path: &Path) -> bool {
        self.hidden.iter().any(|hidden| path.starts_with(hidden))
    }

    pub(crate) fn find<'a>(&self, path: &'a Path) -> io::Result<Place<'a>> {
        self.descend(path, false)
    }

    /// As [`Tree::find`], but makes the folders above that are missing.
    pub(crate) fn make_way<'a>(&self, path: &'a Path) -> io::Result<Place<'a>> {
        self.descend(path, true)
    }

    fn descend<'a>(&self, path: &'a Path, make: bool) -> io::Result<Place<'a>> {
        if path.components().any(|part| !matches!(part, Component::Normal(_))) {
            return Err(io::Error::other("it leads out of the folder"));
        }
        let (mut parent, mut names) = (self.top.try_clone()?, path.iter());
        let name = names.next_back().unwrap_or(OsStr::new("."));
        for above in names {
            parent = match open(&parent, above, OFlags::DIRECTORY) {
                Err(Errno::NOENT) if make => rustix::fs::mkdirat(&parent, above, mode(0o755))
                    .and_then(|()| open(&parent, above, OFlags::DIRECTORY))?,
                opened => opened?,
            };
        }
        Ok(Place { parent, name })
    }

    /// Every entry. A folder that cannot be listed is there without what it holds, and has a flaw.
    pub(crate) fn survey(&self, flaws: &mut Flaws) -> io::Result<BTreeMap<PathBuf, Stamp>> {
        let top = Stamp::of(&rustix::fs::fstat(&self.top)?);
        let mut found: BTreeMap<_, _> = top.map(|top| (PathBuf::new(), top)).into_iter().collect();
        let mut unlisted = vec![PathBuf::new()];
        while let Some(folder) = unlisted.pop() {
            let listed = self.list(&folder, |path, stamp| {
                unlisted.extend((stamp.kind == Kind::Folder).then(|| path.clone()));
                found.insert(path, stamp);
            });
            flaws.note(&folder, unless_gone(listed));
        }
        Ok(found)
    }

    fn list(&self, path: &Path, mut each: impl FnMut(PathBuf, Stamp)) -> io::Result<()> {
        let folder = self.find(path)?.open(OFlags::DIRECTORY)?;
        for entry in Dir::read_from(&folder)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let path = path.join(name);
            if name == "." || name == ".." || self.hides(&path) {
                continue;
            }
            match rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT) => {}
                stat => Stamp::of(&stat?).into_iter().for_each(|it| each(path.clone(), it)),
            }
        }
        Ok(())
    }
}
