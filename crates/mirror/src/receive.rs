//! Taking over what has changed at the other end.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use rustix::fs::{AtFlags, OFlags, Timespec, Timestamps};
use rustix::io::Errno;

use crate::stamp::{Kind, Owner, Stamp, Time};
use crate::tree::{Place, mode, unless_gone};
use crate::wire::{self, Change};
use crate::{Flaws, Mirror};

/// An entry under a name of its own until it is whole, so that nobody sees half of it.
struct Draft(Place<'static>);

impl Draft {
    fn beside(place: &Place<'_>) -> io::Result<Self> {
        static NAME: std::sync::LazyLock<OsString> =
            std::sync::LazyLock::new(|| format!(".tekrun-{}.part", std::process::id()).into());
        // One that was killed may have had this id.
        let _ = rustix::fs::unlinkat(&place.parent, &**NAME, AtFlags::empty());
        Ok(Self(Place { parent: place.parent.try_clone()?, name: &NAME }))
    }

    fn put_at(&self, place: &Place<'_>) -> io::Result<()> {
        Ok(rustix::fs::renameat(&self.0.parent, self.0.name, &place.parent, place.name)?)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = rustix::fs::unlinkat(&self.0.parent, self.0.name, AtFlags::empty());
    }
}

impl Mirror {
    /// Carries out one [`Mirror::send`] of the other end, and reads no further.
    ///
    /// An entry that has changed here meanwhile is never removed, and a file is replaced only by one
    /// that was written there too.
    ///
    /// # Errors
    ///
    /// If the stream fails. What cannot be written is a flaw.
    pub fn receive(&mut self, stream: &mut dyn Read) -> io::Result<Flaws> {
        let mut flaws = Flaws::default();
        while let Some((path, change)) = wire::read_change(stream)? {
            let place = || match self.tree.hides(&path) {
                true => Err(io::Error::other("it is in a folder of tekrun's own")),
                false => self.tree.make_way(&path),
            };
            let made = match change {
                // It may have been moved to where it could not be written.
                Change::Gone if !flaws.0.is_empty() => continue,
                Change::Gone => {
                    flaws.note(&path, unless_gone(self.remove(&path)));
                    continue;
                }
                Change::Folder { owner, mode } => {
                    place().and_then(|place| self.make_folder(&place, owner, mode))
                }
                Change::Link { owner, target } => {
                    place().and_then(|place| self.make_link(&place, owner, &target))
                }
                Change::File { owner, mode, modified } => self.make_file(
                    place(),
                    self.crossed.get(&path),
                    (owner, mode, modified),
                    stream,
                )?,
            };
            let made = made.map(|stamp| self.crossed.extend(stamp.map(|it| (path.clone(), it))));
            flaws.note(&path, made);
        }
        Ok(flaws)
    }

    fn remove(&mut self, path: &Path) -> io::Result<()> {
        let Some(crossed) = self.crossed.remove(path) else { return Ok(()) };
        let place = self.tree.find(path)?;
        let flags = match place.stamp() {
            Some(Stamp { kind: Kind::Folder, .. }) if crossed.kind == Kind::Folder => {
                AtFlags::REMOVEDIR
            }
            Some(stamp) if stamp.is_same_file(&crossed) => AtFlags::empty(),
            _ => return Ok(()),
        };
        match rustix::fs::unlinkat(&place.parent, place.name, flags) {
            Err(Errno::NOTEMPTY | Errno::EXIST) => Ok(()),
            removed => Ok(removed?),
        }
    }

    fn make_folder(&self, place: &Place<'_>, owner: Owner, bits: u32) -> io::Result<Option<Stamp>> {
        let old = place.stamp().filter(|old| old.kind == Kind::Folder);
        if old.is_none() {
            unless_gone(unlink(place))?;
            rustix::fs::mkdirat(&place.parent, place.name, mode(0o700))?;
        }
        let folder = place.open(OFlags::DIRECTORY)?;
        self.give(place, owner, old)?;
        self.owners.note(&folder, owner);
        let bits = self.owners.mode(Kind::Folder, bits);
        if place.stamp().is_none_or(|it| it.mode != bits) {
            rustix::fs::fchmod(&folder, mode(bits))?;
        }
        Ok(place.stamp())
    }

    fn make_link(&self, place: &Place<'_>, owner: Owner, to: &Path) -> io::Result<Option<Stamp>> {
        let draft = Draft::beside(place)?;
        rustix::fs::symlinkat(to, &draft.0.parent, draft.0.name)?;
        self.give(&draft.0, owner, place.stamp())?;
        draft.put_at(place).map(|()| place.stamp())
    }

    /// The outer error is the stream's, and the inner the file's.
    fn make_file(
        &self,
        place: io::Result<Place<'_>>,
        crossed: Option<&Stamp>,
        (owner, bits, (seconds, nanoseconds)): (Owner, u32, Time),
        stream: &mut dyn Read,
    ) -> io::Result<io::Result<Option<Stamp>>> {
        let mut begun = place.and_then(|place| {
            let draft = Draft::beside(&place)?;
            let file = draft.0.open(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
            Ok((place, draft, File::from(file)))
        });
        let is_whole = wire::read_file(stream, |piece| {
            if let Ok(Err(error)) = begun.as_mut().map(|(.., file)| file.write_all(piece)) {
                begun = Err(error);
            }
        })?;
        Ok(begun.and_then(|(place, draft, file)| {
            let came = (file.metadata()?.len(), (seconds, nanoseconds));
            // A new owner, mode or link there sends the old content, which must undo no edit here.
            let is_outdated = crossed.is_some_and(|old| old.content() == came)
                && place.stamp().is_some_and(|now| now.content() != came);
            // The sender tells of a file that is not whole.
            if !is_whole || is_outdated {
                return Ok(None);
            }
            self.give(&draft.0, owner, place.stamp())?;
            self.owners.note(&file, owner);
            rustix::fs::fchmod(&file, mode(self.owners.mode(Kind::File, bits)))?;
            let time = Timespec { tv_sec: seconds, tv_nsec: nanoseconds.into() };
            let times = Timestamps { last_access: time, last_modification: time };
            rustix::fs::futimens(&file, &times)?;
            draft.put_at(&place).map(|()| place.stamp())
        }))
    }
}

fn unlink(place: &Place<'_>) -> io::Result<()> {
    Ok(rustix::fs::unlinkat(&place.parent, place.name, AtFlags::empty())?)
}
