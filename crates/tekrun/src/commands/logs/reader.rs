//! Reads a log that may still grow.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::PathBuf;

use crate::term::lines::Lines;

const CHUNK: u64 = 256 << 10;

/// Keeps no file open between reads, as a run may have more logs than a process has descriptors.
pub(super) struct Reader {
    path: PathBuf,
    /// Without this the bytes pass as they are.
    lines: Option<Lines>,
    offset: u64,
    has_ended: bool,
}

impl Reader {
    pub(super) fn new(path: PathBuf, lines: Option<Lines>) -> Self {
        Self { path, lines, offset: 0, has_ended: false }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// What has been added by now, in batches. The last read also gives a line that has no end.
    pub(super) fn news(
        &mut self,
        is_last: bool,
    ) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
        self.has_ended = is_last;
        let mut rest = match File::open(&self.path) {
            Ok(mut file) => {
                let length = file.metadata()?.len().saturating_sub(self.offset);
                file.seek(SeekFrom::Start(self.offset))?;
                Some(file.take(length))
            }
            // A container that never started has no log.
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        Ok(std::iter::from_fn(move || {
            let mut bytes = Vec::new();
            let read = rest.as_mut()?.take(CHUNK).read_to_end(&mut bytes);
            rest.take_if(|_| bytes.is_empty());
            self.offset += bytes.len() as u64;
            Some(read.map(|_| self.shape(bytes)))
        }))
    }

    /// No bytes mean that there are no more for now.
    fn shape(&mut self, bytes: Vec<u8>) -> Vec<u8> {
        let Some(lines) = &mut self.lines else { return bytes };
        let mut shown = Vec::new();
        lines.push(&bytes, &mut shown);
        if bytes.is_empty() && self.has_ended {
            lines.finish(&mut shown);
        }
        shown
    }
}
