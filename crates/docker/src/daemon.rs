//! A daemon, for as long as this process uses it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{fmt, io};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tekrun_diagnosis::Platform;
use tekrun_sandbox::Capacity;
use tekrun_sandbox::trial::PROCESSORS;
use tekrun_step::agent::Request;
use tokio::sync::{OnceCell, RwLock};

use crate::api::{About, Api};
use crate::depot::Depot;
use crate::endpoint::{Endpoint, START_ONE, Surroundings};
use crate::error::{Result, cannot};
use crate::images::Program;
use crate::ledger::{self, Entry, Ledger, SESSIONS};
use crate::{Unusable, removal};

/// How long a daemon may hold this process up over leftovers. The next process tries again.
const TIDYING: Duration = Duration::from_secs(20);

/// A Docker or Podman daemon. Cheap to clone.
///
/// Dropping the last clone blocks until its containers and volumes are removed. Images stay.
#[derive(Clone, Debug)]
pub struct Daemon(pub(crate) Arc<Session>);

#[derive(Debug)]
pub(crate) struct Session {
    api: Api,
    pub(crate) about: About,
    program: Program,
    pub(crate) ledger: Ledger,
    entry: Entry,
    /// How many containers have been named.
    named: AtomicUsize,
    /// Read while something is being made.
    making: Arc<RwLock<()>>,
    depot: OnceCell<Depot>,
    /// The images that are known to be loaded, by their tags.
    pub(crate) images: Mutex<HashMap<String, Arc<OnceCell<Entry>>>>,
    /// Set once the daemon is known to have this machine's programs.
    pub(crate) shares_programs: OnceCell<()>,
}

/// Runs `work` to its end, whether or not this thread is an executor's.
fn block_on<T: Send>(work: impl Future<Output = T> + Send) -> io::Result<T> {
    let run =
        || Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work));
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, run)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// If none answers, the first one's reason counts.
async fn first_to_answer(endpoints: Vec<Endpoint>) -> Result<(Endpoint, Api, About), Unusable> {
    let mut first = None;
    for endpoint in endpoints {
        match Api::connect(&endpoint).await {
            Ok((api, about)) => return Ok((endpoint, api, about)),
            Err(unusable) => drop(first.get_or_insert(unusable)),
        }
    }
    Err(first.unwrap_or_else(|| Unusable::new("no socket of Docker or Podman is found", START_ONE)))
}

impl Daemon {
    /// Finds the daemon that Docker's own client would use, or else one at a usual socket, and
    /// removes what killed processes have left in it. This blocks.
    ///
    /// `ledgers` is a folder in which to note what is put into daemons, for [`prune`](crate::prune).
    pub fn connect(ledgers: &Path) -> Result<Self, Unusable> {
        let variable = |name: &str| std::env::var(name).ok();
        let endpoints = Surroundings { variable: &variable, root: "/".as_ref() }.endpoints()?;
        block_on(Self::open(endpoints, ledgers)).unwrap_or_else(|error| {
            Err(Unusable::new(format!("cannot start a thread: {error}"), "raise `ulimit -u`"))
        })
    }

    async fn open(endpoints: Vec<Endpoint>, ledgers: &Path) -> Result<Self, Unusable> {
        let (endpoint, api, about) = first_to_answer(endpoints).await?;
        let program = Program::for_daemon(&about.platform())?;
        let unwritable = |error| {
            let remedy = "free some space, or set TEKRUN_HOME to a folder of your own";
            Unusable::new(format!("cannot use {ledgers:?}: {error}"), remedy)
        };
        let ledger = Ledger::open(ledgers, &endpoint).map_err(unwritable)?;
        // What will not go must not stop a run. Pruning reports it.
        let _ = tokio::time::timeout(TIDYING, removal::leftovers(&api, &ledger)).await;
        let entry = ledger.hold(SESSIONS, &ledger::new_id()).map_err(unwritable)?;
        let (named, making, depot, images, shares_programs) = Default::default();
        let session = Session {
            api,
            about,
            program,
            ledger,
            entry,
            named,
            making,
            depot,
            images,
            shares_programs,
        };
        Ok(Self(Arc::new(session)))
    }

    /// The platform that its containers run as without emulation.
    pub fn platform(&self) -> Platform {
        self.0.about.platform()
    }

    /// What its machine has.
    pub async fn capacity(&self) -> Result<Capacity> {
        Ok(self.depot().await?.capacity)
    }

    /// Whether its containers can run programs of `platform`, natively or through an emulator.
    pub async fn runs(&self, platform: &Platform) -> Result<bool> {
        let own = self.platform();
        let known = PROCESSORS.iter().find(|it| it.name == platform.architecture);
        match known.filter(|_| platform.os == own.os) {
            Some(processor) if processor.name != own.architecture => {
                let tried = self.depot().await?.keeper.ask(Request::Try(processor.program())).await;
                tried?.map_err(cannot(format!("try whether the daemon emulates {platform}")))
            }
            _ => Ok((&platform.os, &platform.architecture) == (&own.os, &own.architecture)),
        }
    }

    /// Waits for the containers that were being started for futures that have been dropped, so that
    /// none appears after all have been removed.
    pub async fn catch_up(&self) {
        drop(self.0.making.write().await);
    }

    /// Has the daemon make something. It would go on with that if the request were dropped.
    pub(crate) async fn to_its_end<T: Send + 'static>(
        &self,
        making: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        let guard = self.0.making.clone().read_owned().await;
        let task = tokio::spawn(async move { (making.await, drop(guard)).0 });
        task.await.map_err(cannot("wait for the daemon"))
    }

    pub(crate) async fn depot(&self) -> Result<&Depot> {
        self.0.depot.get_or_try_init(|| Depot::open(self)).await
    }

    pub(crate) fn api(&self) -> &Api {
        &self.0.api
    }

    pub(crate) fn program(&self) -> &Program {
        &self.0.program
    }

    pub(crate) fn session(&self) -> &str {
        &self.0.entry.name
    }

    pub(crate) fn labels(&self) -> Value {
        json!({removal::SESSION_LABEL: self.session()})
    }

    pub(crate) fn next_name(&self) -> String {
        format!("tekrun-{}-{}", self.session(), self.0.named.fetch_add(1, Relaxed))
    }
}

/// Such as `Docker 28.2.2 at unix:///var/run/docker.sock`.
impl fmt::Display for Daemon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.0.about.name(), self.0.ledger.endpoint)
    }
}

impl Drop for Session {
    /// If this fails the entry stays, for the next process and for pruning.
    fn drop(&mut self) {
        let removal = removal::session(&self.api, &self.entry);
        let _ = block_on(async { tokio::time::timeout(TIDYING, removal).await });
    }
}
