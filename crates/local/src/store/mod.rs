//! The runs of this machine, in SQLite. Many processes may use one store at once.

mod database;
pub(crate) mod door;
mod prune;
mod recall;
mod row;

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;

use tekrun_engine::Run;
use tekrun_model::Metadata;

use self::database::{Access, Database};
pub use self::prune::Pruned;
pub(crate) use self::prune::remove;
pub use self::recall::Claims;
pub(crate) use self::recall::{CLAIMS, keeper, record_command, try_lock};
pub(crate) use self::row::Row;
use crate::{Error, Home, LogSource};

/// The stored runs. Calls block. Cheap to clone.
///
/// A run whose process has died reads as interrupted.
#[derive(Clone, Debug)]
pub struct Store {
    home: Home,
    database: Arc<Database>,
}

impl Store {
    /// Opens the store of a home, or makes it.
    pub fn open(home: &Home) -> Result<Self, Error> {
        Self::open_with(home, Access::Shared)
    }

    fn open_with(home: &Home, access: Access) -> Result<Self, Error> {
        crate::home::make_private(home.state())?;
        let database = Arc::new(Database::open(home.database(), access)?);
        Ok(Self { home: home.clone(), database })
    }

    pub(crate) fn home(&self) -> &Home {
        &self.home
    }

    /// The runs that no other run started, newest first.
    pub fn list(&self) -> Result<Vec<Run>, Error> {
        self.settle_orphans()?;
        self.database.runs("parent IS NULL ORDER BY id DESC", [])
    }

    /// The run that a user means: `last`, a name (its newest run), or a unique prefix of a name or
    /// UID. Children are found by their whole name or by UID, so that a prefix can mean their parent.
    pub fn find(&self, text: &str) -> Result<Run, Error> {
        self.settle_orphans()?;
        let newest = |filter: &str, value: &str| {
            let runs =
                self.database.runs(&format!("{filter} ORDER BY id DESC LIMIT 1"), [value])?;
            runs.into_iter().next().ok_or_else(|| Error::NoSuchRun(text.to_owned()))
        };
        if text == "last" {
            return newest("parent IS NULL AND ?1 = 'last'", text);
        }
        match newest("name = ?1", text) {
            Err(Error::NoSuchRun(_)) if !text.is_empty() => {}
            found => return found,
        }
        let matches: BTreeMap<String, String> = self.database.starting_with(text)?;
        match Vec::from_iter(matches.values())[..] {
            [] => Err(Error::NoSuchRun(text.to_owned())),
            [uid] => newest("uid = ?1", uid),
            _ => Err(Error::AmbiguousRun {
                prefix: text.to_owned(),
                candidates: matches.into_keys().take(8).collect(),
            }),
        }
    }

    /// A run as it stands now and all that it started, in the order in which they were created.
    /// Nothing, if it has been pruned.
    pub fn family(&self, uid: &str) -> Result<Vec<Run>, Error> {
        self.settle_orphans()?;
        self.database.runs(&format!("uid IN ({}) ORDER BY id", database::FAMILY), [uid])
    }

    /// The file with a container's output. It exists once the container has started.
    pub fn log_path(&self, source: &LogSource) -> PathBuf {
        self.home.logs(&source.uid).join(format!("{}-{}.log", source.attempt, source.container))
    }

    /// Whether a container's log may still grow. It does for a while after its run is cancelled.
    pub fn is_recording(&self, source: &LogSource) -> bool {
        let file = File::open(self.log_path(source));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Asks the process that carries out a run to cancel it, as [`Run::cancel`] does. Says whether
    /// there is such a process.
    pub fn cancel(&self, run: &Run, graceful: bool) -> Result<bool, Error> {
        let uid = run.metadata().uid();
        match self.database.session_of(uid)? {
            Some(session) => door::knock(&self.home.sessions().join(session), uid, graceful),
            None => Ok(false),
        }
    }

    pub(crate) fn put(&self, rows: &[Row]) -> Result<(), Error> {
        self.database.put(rows)
    }

    /// Ends the runs of processes that are gone.
    fn settle_orphans(&self) -> Result<(), Error> {
        for session in self.database.unfinished_sessions()? {
            if door::is_open(&self.home.sessions().join(&session))? {
                continue;
            }
            // Read only now: it may have ended its runs itself since the list was made.
            let last_seen = self.database.last_change(&session)?;
            let mut runs = self.database.runs("session = ?1 AND NOT done", [&session])?;
            // What is left of a damaged one is not written over.
            runs.retain(|run| !run.status().is_done());
            runs.iter_mut().for_each(|run| run.interrupt(last_seen));
            self.put(&runs.iter().map(|run| Row::new(&session, run)).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}
