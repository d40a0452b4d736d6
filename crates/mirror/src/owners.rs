//! Whose the entries of a copy are.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, Gid, OFlags, Uid, XattrFlags};

use crate::stamp::{Kind, Owner, Stamp};
use crate::tree::{Place, mode, unless_gone};
use crate::{Flaws, Mirror};

const ROOT: Owner = (0, 0);
/// The extended attribute of [`Owners::Noted`], which holds `UID:GID`.
const NOTE: &str = "user.tekrun.owner";
const SET_ID: u32 = 0o6000;

/// What becomes of the owners that cross.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owners {
    /// They are the entries' real owners, which only root can give.
    Real,
    /// Entries are this user's, with the owner noted beside them where the file system allows.
    Noted,
    /// The folder is a person's. All in it is sent as root's, and what comes is that person's.
    Personal,
}

impl Owners {
    pub(crate) fn read(self, stamp: &Stamp, entry: Option<&OwnedFd>) -> Owner {
        let noted = |entry| {
            let mut text = [0; 24];
            let length = rustix::fs::fgetxattr(entry, NOTE, &mut text[..]).ok()?;
            let (user, group) = str::from_utf8(text.get(..length)?).ok()?.split_once(':')?;
            Some((user.parse().ok()?, group.parse().ok()?))
        };
        match self {
            Self::Real => stamp.owner,
            Self::Noted => entry.and_then(noted).unwrap_or(ROOT),
            Self::Personal => ROOT,
        }
    }

    pub(crate) fn note(self, entry: impl AsFd, owner @ (user, group): Owner) {
        // Without the note the entry is still of use, as root's.
        let _ = match self {
            Self::Noted if owner == ROOT => rustix::fs::fremovexattr(entry, NOTE),
            Self::Noted => {
                let text = format!("{user}:{group}");
                rustix::fs::fsetxattr(entry, NOTE, text.as_bytes(), XattrFlags::empty())
            }
            Self::Real | Self::Personal => Ok(()),
        };
    }

    /// Where owners are not real, this user can always read and delete an entry, and no program
    /// comes to run as this user.
    pub(crate) fn mode(self, kind: Kind, bits: u32) -> u32 {
        match kind {
            _ if self == Self::Real => bits,
            Kind::Folder => bits | 0o700,
            Kind::File | Kind::Link => bits & !SET_ID | 0o400,
        }
    }
}

fn chown(place: &Place<'_>, user: Option<u32>, group: u32) -> io::Result<()> {
    let (user, group) = (user.map(Uid::from_raw_unchecked), Some(Gid::from_raw_unchecked(group)));
    Ok(rustix::fs::chownat(&place.parent, place.name, user, group, AtFlags::SYMLINK_NOFOLLOW)?)
}

impl Mirror {
    /// Gives an entry that has come its owner. `old` is the entry that it replaces.
    pub(crate) fn give(
        &self,
        place: &Place<'_>,
        sent: Owner,
        old: Option<Stamp>,
    ) -> io::Result<()> {
        let (user, group) = match self.owners {
            Owners::Real => sent,
            Owners::Personal if rustix::process::geteuid().is_root() => {
                let top = rustix::fs::fstat(&self.tree.top)?;
                old.map_or((top.st_uid, top.st_gid), |old| old.owner)
            }
            Owners::Personal | Owners::Noted => return Ok(()),
        };
        match chown(place, Some(user), group) {
            // This user namespace has no such id.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
            given => given,
        }
    }

    /// Gives every entry to one owner. That is no change to be sent.
    pub fn give_all(&mut self, user: u32, group: u32) -> io::Result<Flaws> {
        let mut flaws = Flaws::default();
        for (path, before) in self.tree.survey(&mut flaws)? {
            if before.owner != (user, group) {
                let given = self.give_quietly(&path, before, (user, group));
                flaws.note(&path, unless_gone(given));
            }
        }
        Ok(flaws)
    }

    fn give_quietly(&mut self, path: &Path, before: Stamp, owner: Owner) -> io::Result<()> {
        let place = self.tree.find(path)?;
        chown(&place, Some(owner.0), owner.1)?;
        let is_unwritten = |it: &Stamp| (it.size, it.modified) == (before.size, before.modified);
        if let Some(crossed) = self.crossed.get_mut(path).filter(|it| **it == before)
            && let Some(after) = place.stamp().filter(is_unwritten)
        {
            *crossed = after;
        }
        Ok(())
    }

    /// Gives every entry to a group, with these permissions added to files, as for `fsGroup`.
    pub fn share(&self, group: u32, file_access: u32) -> io::Result<Flaws> {
        let mut flaws = Flaws::default();
        for (path, stamp) in self.tree.survey(&mut flaws)? {
            let access = if stamp.kind == Kind::Folder { 0o2770 } else { file_access };
            if stamp.owner.1 == group && stamp.mode & access == access {
                continue;
            }
            let shared = self.tree.find(&path).and_then(|place| {
                chown(&place, None, group)?;
                if stamp.kind != Kind::Link {
                    rustix::fs::fchmod(place.open(OFlags::RDONLY)?, mode(stamp.mode | access))?;
                }
                Ok(())
            });
            flaws.note(&path, unless_gone(shared));
        }
        Ok(flaws)
    }
}
