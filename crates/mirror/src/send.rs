//! Sending what has changed at this end.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use crate::stamp::{Kind, Stamp};
use crate::tree::unless_gone;
use crate::wire::{self, Change};
use crate::{Flaws, Mirror};

/// An entry that is ready to be sent.
struct Parcel {
    stamp: Stamp,
    change: Change,
    content: Option<File>,
}

impl Mirror {
    /// Sends what has been made, changed or removed here since it last crossed.
    ///
    /// # Errors
    ///
    /// If the stream fails. What cannot be read is a flaw, and stays as it is at the other end.
    pub fn send(&mut self, stream: &mut dyn Write) -> io::Result<Flaws> {
        let mut flaws = Flaws::default();
        let present = self.tree.survey(&mut flaws)?;
        let is_gone = |(path, old): &(&PathBuf, &Stamp)| match present.get(*path) {
            Some(new) => new.kind != old.kind,
            None => flaws.0.iter().all(|(unlisted, _)| !path.starts_with(unlisted)),
        };
        // A folder goes after what it held, and comes before what it holds.
        let gone = self.crossed.iter().rev().filter(is_gone).map(|(path, _)| path.clone());
        let is_in_the_way = |path: &PathBuf| {
            present.contains_key(path)
                || path
                    .ancestors()
                    .filter_map(|it| present.get(it))
                    .any(|it| it.kind != Kind::Folder)
        };
        // The others go last, so that a stream that is cut off loses no file that was moved.
        let (in_the_way, others): (Vec<_>, Vec<_>) = gone.partition(is_in_the_way);
        self.send_removals(&in_the_way, stream)?;
        let mut buffer = vec![0; wire::PIECE];
        for (path, stamp) in present {
            if self.crossed.get(&path) == Some(&stamp) {
                continue;
            }
            let sent = match self.pack(&path, stamp) {
                Ok(Parcel { stamp, change, content }) => {
                    wire::write_change(stream, &path, &change)?;
                    let copy = |file: File| send_bytes(file.take(stamp.size), &mut buffer, stream);
                    let read = content.map_or(Ok(Ok(())), copy)?;
                    read.map(|()| _ = self.crossed.insert(path.clone(), stamp))
                }
                Err(error) => Err(error),
            };
            flaws.note(&path, unless_gone(sent));
        }
        self.send_removals(&others, stream)?;
        wire::write_end(stream).map(|()| flaws)
    }

    fn send_removals(&mut self, paths: &[PathBuf], stream: &mut dyn Write) -> io::Result<()> {
        paths.iter().try_for_each(|path| {
            self.crossed.remove(path);
            wire::write_change(stream, path, &Change::Gone)
        })
    }

    fn pack(&self, path: &Path, surveyed: Stamp) -> io::Result<Parcel> {
        let place = self.tree.find(path)?;
        if surveyed.kind == Kind::Link {
            let target = rustix::fs::readlinkat(&place.parent, place.name, Vec::new())?;
            let target = OsString::from_vec(target.into_bytes()).into();
            let change = Change::Link { owner: self.owners.read(&surveyed, None), target };
            return Ok(Parcel { stamp: surveyed, change, content: None });
        }
        let entry = place.open(OFlags::RDONLY)?;
        // One that has become something else is left for the next time.
        let stamp = Stamp::of(&rustix::fs::fstat(&entry)?).filter(|it| it.kind == surveyed.kind);
        let stamp @ Stamp { mode, modified, .. } = stamp.ok_or(io::ErrorKind::NotFound)?;
        let owner = self.owners.read(&stamp, Some(&entry));
        if stamp.kind == Kind::Folder {
            return Ok(Parcel { stamp, change: Change::Folder { owner, mode }, content: None });
        }
        stamp.settle();
        let change = Change::File { owner, mode, modified };
        Ok(Parcel { stamp, change, content: Some(entry.into()) })
    }
}

/// The outer error is the stream's, and the inner the file's.
fn send_bytes(
    mut file: impl Read,
    buffer: &mut [u8],
    stream: &mut dyn Write,
) -> io::Result<io::Result<()>> {
    let read = loop {
        match file.read(buffer) {
            Ok(0) => break Ok(()),
            Ok(length) => wire::write_piece(stream, &buffer[..length])?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => break Err(error),
        }
    };
    wire::write_file_end(stream, read.is_ok()).map(|()| read)
}
