//! Runs and their logs, whether this machine or a cluster keeps them.

mod cluster;
mod local;

use tekrun_engine::Run;
use tekrun_local::{CopyReport, LogSource, Process};
use tekrun_model::Condition;

pub(crate) use self::cluster::Remote;
pub(crate) use self::local::tell_of_lock;
use crate::exit::Result;

/// Runs that may be read only as they are asked for.
pub(crate) type Listing<'a> = Box<dyn Iterator<Item = Result<Run>> + 'a>;

/// A run of which only the condition is at hand.
pub(crate) struct Unread<'a> {
    pub(crate) condition: Option<&'a Condition>,
    /// Gives the whole run, unless it is gone by now.
    pub(crate) read: &'a dyn Fn() -> Result<Option<Run>>,
}

/// Calls block. A log can be asked for once its run has been seen in a [`family`](Self::family).
///
/// This machine's runs are given with their Secrets masked. Only the calls with `exact` in their
/// names show those, and nothing that they give may reach text for people.
pub(crate) trait Records: Send + Sync {
    /// The runs that no other run started, newest first.
    fn roots(&self) -> Result<Listing<'_>>;

    /// The same, for programs.
    fn exact_roots(&self) -> Result<Listing<'_>> {
        self.roots()
    }

    /// Shows `visit` each of them, for a caller that counts all and needs few whole.
    fn scan(&self, visit: &mut dyn FnMut(Unread<'_>) -> Result<()>) -> Result<()> {
        self.roots()?.try_for_each(|run| {
            let run = run?;
            visit(Unread { condition: run.status().condition(), read: &|| Ok(Some(run.clone())) })
        })
    }

    /// Those of them that resumes tie a run to, newest first. It is among them.
    fn lineage(&self, run: &Run) -> Result<Vec<Run>>;

    /// The run that a user means by RUN.
    fn find(&self, text: &str) -> Result<Run>;

    /// A run as it stands and all that it started, each after its parent. Nothing, if it is gone.
    fn family(&self, run: &Run) -> Result<Vec<Run>>;

    /// What has become of the copies of the user's folders, which only a local run has.
    fn copy_reports(&self, _: &Run) -> Result<Vec<CopyReport>> {
        Ok(Vec::new())
    }

    /// The same, for programs and for making pods. Messages mask its Secrets from then on.
    fn exact_family(&self, run: &Run) -> Result<Vec<Run>> {
        self.family(run)
    }

    /// The process of this machine that carries a run out, if that is known.
    fn process_of(&self, _: &Run) -> Result<Option<Process>> {
        Ok(None)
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
