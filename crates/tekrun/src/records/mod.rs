//! Runs and their logs, whether this machine or a cluster keeps them.

mod cluster;
mod local;

use tekrun_engine::Run;
use tekrun_local::{CopyReport, LogSource};

pub(crate) use self::cluster::Remote;
use crate::exit::Result;

/// Calls block. A log can be asked for once its run has been seen in a [`family`](Self::family).
pub(crate) trait Records: Send + Sync {
    /// The runs that no other run started, newest first.
    fn list(&self) -> Result<Vec<Run>>;

    /// The run that a user means by RUN.
    fn find(&self, text: &str) -> Result<Run>;

    /// A run as it stands and all that it started, each after its parent. Nothing, if it is gone.
    fn family(&self, run: &Run) -> Result<Vec<Run>>;

    /// What has become of the copies of the user's folders, which only a local run has.
    fn copy_reports(&self, _: &Run) -> Result<Vec<CopyReport>> {
        Ok(Vec::new())
    }

    /// Asks a run to stop.
    fn cancel(&self, run: &Run, graceful: bool) -> Result<()>;

    /// The end of a log, or nothing if it cannot be had.
    fn tail(&self, source: &LogSource) -> Vec<u8>;

    /// A log from its start: as far as it goes now, or until it ends.
    fn log(&self, source: &LogSource, follow: bool) -> Box<dyn Log>;

    /// Whether a container of a run that has ended is known to be still ending.
    fn is_recording(&self, source: &LogSource) -> bool;
}

pub(crate) enum Piece {
    Bytes(Vec<u8>),
    /// There is no more for now, or it is another log's turn.
    Pause,
    End,
}

pub(crate) trait Log {
    /// `has_ended` is whether the run counts the container as ended.
    fn read(&mut self, has_ended: bool) -> Result<Piece>;

    /// Why it ended early, if it did.
    fn loss(&self) -> Option<&str> {
        None
    }
}
