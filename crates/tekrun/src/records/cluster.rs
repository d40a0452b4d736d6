//! The runs of one namespace of a cluster.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tekrun_cluster::client::{self, Cluster, Extent, Family, LogAddress};
use tekrun_cluster::{Connection, Error};
use tekrun_engine::{Run, resume};
use tekrun_local::LogSource;
use tekrun_model::Metadata;
use tokio::runtime::Runtime;
use tokio::sync::mpsc::Receiver;
use tokio::sync::mpsc::error::TryRecvError;
use tokio::time::timeout;

use super::{Listing, Log, Piece, Records};
use crate::exit::Result;
use crate::notice::Notice;

/// A summary does without the log of a node that does not answer.
const TAIL_PATIENCE: Duration = Duration::from_secs(5);
/// How long a family that is asked for again gets to hear from its watches.
const CATCHING_UP: Duration = Duration::from_millis(20);
/// How long a family stays watched when only others are asked for, as in the web view.
const UNASKED: Duration = Duration::from_secs(30);
/// How many pieces of one log are read before another gets its turn.
const PIECES_PER_ROUND: usize = 64;

type Families = HashMap<String, (Family, Instant)>;

pub(crate) struct Remote {
    pub(crate) cluster: Cluster,
    /// By the UID of the first of each, with when it was last asked for.
    families: Mutex<Families>,
    pub(crate) executor: Runtime,
}

impl Remote {
    pub(crate) fn open(executor: Runtime, connection: &Connection) -> Result<Self> {
        let cluster = executor.block_on(Cluster::open(connection))?;
        Ok(Self { cluster, families: Mutex::default(), executor })
    }

    pub(crate) fn wait<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T> {
        Ok(self.executor.block_on(call)?)
    }

    /// The runs that no other run started, newest first.
    pub(crate) fn list(&self) -> Result<Vec<Run>> {
        let mut runs = self.wait(self.cluster.runs())?;
        runs.retain(|run| !client::is_child(run));
        Ok(runs)
    }

    /// Keeps the family of a run watched, and gives its members.
    pub(crate) fn keep_watched(&self, run: &Run, family: Family) -> Vec<Run> {
        remember(&mut self.families.lock(), run, family)
    }

    /// A member of a family that is watched.
    fn watched(&self, uid: &str) -> Option<Arc<Run>> {
        let families = self.families.lock();
        let mut members = families.values().flat_map(|(family, _)| family.members());
        members.find(|run| run.metadata().uid() == uid)
    }

    fn open_log(
        &self,
        source: &LogSource,
        extent: Extent,
    ) -> Option<Receiver<Result<Vec<u8>, Error>>> {
        let run = self.watched(&source.uid)?;
        let address = LogAddress::of(&run, source.attempt, &source.container)?;
        let _context = self.executor.enter();
        Some(self.cluster.log(address, extent))
    }
}

fn remember(families: &mut Families, run: &Run, family: Family) -> Vec<Run> {
    let members = family.members();
    families.retain(|_, (_, asked)| asked.elapsed() < UNASKED);
    families.insert(run.metadata().uid().to_owned(), (family, Instant::now()));
    members.into_iter().map(Arc::unwrap_or_clone).collect()
}

impl Records for Remote {
    fn roots(&self) -> Result<Listing<'_>> {
        Ok(Box::new(self.list()?.into_iter().map(Ok)))
    }

    fn lineage(&self, run: &Run) -> Result<Vec<Run>> {
        let mut runs = self.list()?;
        runs.retain(|other| resume::lineage(other.metadata()) == resume::lineage(run.metadata()));
        Ok(runs)
    }

    /// As on this machine, a child is found by its whole name or by its UID.
    fn find(&self, text: &str) -> Result<Run> {
        if let Some(watched) = self.watched(text) {
            return Ok(Arc::unwrap_or_clone(watched));
        } else if text != "last"
            && let Some(named) = self.wait(self.cluster.run(text))?
        {
            return Ok(named);
        }
        let mut matches = BTreeMap::new();
        for run in self.wait(self.cluster.runs())?.into_iter().filter(|_| !text.is_empty()) {
            let (name, uid, is_root) =
                (run.metadata().name(), run.metadata().uid(), !client::is_child(&run));
            if text == "last" && is_root {
                return Ok(run);
            } else if is_root && name.starts_with(text) {
                matches.insert(name.to_owned(), run);
            } else if uid.starts_with(text) {
                matches.insert(uid.to_owned(), run);
            }
        }
        if matches.len() > 1 {
            let candidates = matches.into_keys().take(8).collect();
            return Err(
                tekrun_local::Error::AmbiguousRun { prefix: text.to_owned(), candidates }.into()
            );
        }
        matches.into_values().next().ok_or_else(|| {
            let message =
                format!("there is no run {text:?} in the namespace `{}`", self.cluster.namespace());
            Notice::error(message).help("`tekrun list --cluster` shows those there are").into()
        })
    }

    fn family(&self, run: &Run) -> Result<Vec<Run>> {
        let (mut families, uid) = (self.families.lock(), run.metadata().uid());
        let family = match families.remove(uid) {
            Some((mut family, _)) => {
                self.wait(async {
                    timeout(CATCHING_UP, family.changed()).await.unwrap_or(Ok(()))
                })?;
                family
            }
            None => self.wait(Family::read(&self.cluster, run))?,
        };
        Ok(remember(&mut families, run, family))
    }

    fn cancel(&self, run: &Run, graceful: bool) -> Result<()> {
        self.wait(self.cluster.cancel(run, graceful))
    }

    fn tail(&self, source: &LogSource) -> Vec<u8> {
        let (mut log, mut tail) = (self.open_log(source, Extent::Tail), Vec::new());
        let read = async {
            while let Some(Ok(bytes)) = log.as_mut()?.recv().await {
                tail.extend(bytes);
            }
            Some(())
        };
        let _ = self.executor.block_on(async { timeout(TAIL_PATIENCE, read).await });
        tail
    }

    fn log(&self, source: &LogSource, follow: bool) -> Box<dyn Log> {
        let pieces = self.open_log(source, if follow { Extent::Follow } else { Extent::SoFar });
        Box::new(PodLog { pieces, follow, read: 0, loss: None })
    }

    fn is_recording(&self, _: &LogSource) -> bool {
        false
    }
}

struct PodLog {
    pieces: Option<Receiver<Result<Vec<u8>, Error>>>,
    follow: bool,
    read: usize,
    loss: Option<String>,
}

impl Log for PodLog {
    /// One log that cannot be had, such as that of a lost attempt, does not cost the others.
    fn read(&mut self, _: bool) -> Result<Piece> {
        let Some(pieces) = &mut self.pieces else { return Ok(Piece::End) };
        self.read += 1;
        let piece = match self.follow {
            true if self.read.is_multiple_of(PIECES_PER_ROUND) => Err(TryRecvError::Empty),
            true => pieces.try_recv(),
            false => pieces.blocking_recv().ok_or(TryRecvError::Disconnected),
        };
        Ok(match piece {
            Ok(Ok(bytes)) => Piece::Bytes(bytes),
            Ok(Err(error)) => {
                Notice::warning(&*self.loss.insert(error.to_string())).print();
                Piece::End
            }
            Err(TryRecvError::Empty) => Piece::Pause,
            Err(TryRecvError::Disconnected) => Piece::End,
        })
    }

    fn loss(&self) -> Option<&str> {
        self.loss.as_deref()
    }
}
