//! The runs of this machine.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

use tekrun_engine::Run;
use tekrun_local::{CopyReport, LogSource, Store};
use tekrun_model::Metadata;

use super::{Log, Piece, Records};
use crate::commands::cannot;
use crate::exit::Result;

const CHUNK: u64 = 256 << 10;
const TAIL: u64 = 64 << 10;

impl Records for Store {
    fn list(&self) -> Result<Vec<Run>> {
        Ok(Self::list(self)?)
    }

    fn find(&self, text: &str) -> Result<Run> {
        Ok(Self::find(self, text)?)
    }

    fn family(&self, run: &Run) -> Result<Vec<Run>> {
        Ok(Self::family(self, run.metadata().uid())?)
    }

    fn copy_reports(&self, run: &Run) -> Result<Vec<CopyReport>> {
        Ok(Self::copy_reports(self, run)?)
    }

    fn cancel(&self, run: &Run, graceful: bool) -> Result<()> {
        Ok(Self::cancel(self, run, graceful).map(drop)?)
    }

    fn tail(&self, source: &LogSource) -> Vec<u8> {
        let read = || -> io::Result<Vec<u8>> {
            let (mut file, mut bytes) = (File::open(self.log_path(source))?, Vec::new());
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
            file.take(TAIL).read_to_end(&mut bytes).map(|_| bytes)
        };
        read().unwrap_or_default()
    }

    fn log(&self, source: &LogSource, follow: bool) -> Box<dyn Log> {
        Box::new(LogFile {
            store: self.clone(),
            source: source.clone(),
            follow,
            offset: 0,
            round: None,
        })
    }

    fn is_recording(&self, source: &LogSource) -> bool {
        Self::is_recording(self, source)
    }
}

/// Keeps no file open between rounds, as a run may have more logs than a process has descriptors.
struct LogFile {
    store: Store,
    source: LogSource,
    follow: bool,
    offset: u64,
    /// What the file held as the round began, and whether that is all there will be.
    round: Option<(Box<dyn Read>, bool)>,
}

impl LogFile {
    fn unread(&self) -> io::Result<Box<dyn Read>> {
        match File::open(self.store.log_path(&self.source)) {
            Ok(mut file) => {
                let length = file.metadata()?.len().saturating_sub(self.offset);
                file.seek(SeekFrom::Start(self.offset))?;
                Ok(Box::new(file.take(length)))
            }
            // A container that never started has no log.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Box::new(io::empty())),
            Err(error) => Err(error),
        }
    }

    fn next(&mut self, has_ended: bool) -> io::Result<Piece> {
        let (mut unread, is_last) = match self.round.take() {
            Some(round) => round,
            None => {
                let is_last = !self.follow || (has_ended && !self.store.is_recording(&self.source));
                (self.unread()?, is_last)
            }
        };
        let mut bytes = Vec::new();
        if (&mut unread).take(CHUNK).read_to_end(&mut bytes)? == 0 {
            return Ok(if is_last { Piece::End } else { Piece::Pause });
        }
        self.offset += bytes.len() as u64;
        self.round = Some((unread, is_last));
        Ok(Piece::Bytes(bytes))
    }
}

impl Log for LogFile {
    fn read(&mut self, has_ended: bool) -> Result<Piece> {
        let action = format!("read {}", self.store.log_path(&self.source).display());
        self.next(has_ended).map_err(cannot(&action))
    }
}
