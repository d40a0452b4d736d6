//! What the runs of one session share.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tekrun_engine::Run;
use tekrun_model::kubernetes::Secret;
use tokio::sync::{Semaphore, mpsc};
use uuid::Uuid;

use super::{Inbox, Options, Request, joined};
use crate::folders::Copies;
use crate::logs::Mask;
use crate::pod::Puller;
use crate::store::door::Door;
use crate::store::{Claims, Row};
use crate::{Error, Home, Reporter, Runtime, Store};

pub(crate) struct Context {
    id: String,
    pub(crate) home: Home,
    pub(crate) store: Store,
    pub(crate) runtime: Runtime,
    pub(crate) options: Options,
    pub(crate) puller: Puller,
    pub(crate) mask: Mask,
    pub(crate) reporter: Arc<dyn Reporter>,
    /// Set before the first run starts.
    pub(super) copies: OnceLock<Copies>,
    pub(super) jobs: Semaphore,
    inboxes: Mutex<HashMap<String, mpsc::UnboundedSender<Request>>>,
    warnings: Mutex<HashSet<String>>,
    trouble: OnceLock<String>,
}

impl Context {
    pub(super) fn new<'a>(
        store: Store,
        runtime: Runtime,
        options: Options,
        secrets: impl IntoIterator<Item = &'a Secret>,
        reporter: Arc<dyn Reporter>,
    ) -> Result<Arc<Self>, Error> {
        let home = store.home().clone();
        Ok(Arc::new(Self {
            id: Uuid::new_v4().to_string(),
            puller: Puller::new(&home, options.offline)?,
            mask: Mask::new(secrets).map_err(|_| Error::SecretsTooLarge)?,
            jobs: Semaphore::new(options.jobs.get().min(Semaphore::MAX_PERMITS)),
            home,
            store,
            runtime,
            options,
            reporter,
            copies: OnceLock::new(),
            inboxes: Mutex::default(),
            warnings: Mutex::default(),
            trouble: OnceLock::new(),
        }))
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.home.sessions().join(&self.id)
    }

    /// Makes the session's folder, with the claims of an earlier one if there are any. The session
    /// counts as alive for as long as it holds the door.
    pub(super) fn open(&self, claims: Option<&Claims>) -> Result<Door, Error> {
        let door = {
            let _lock = self.store.lock_sessions()?;
            crate::home::make_private(&self.folder())?;
            Door::open(&self.folder())?
        };
        claims.iter().try_for_each(|claims| claims.share_with(&self.folder()))?;
        Ok(door)
    }

    /// Stores runs, all or none, and then reports them.
    pub(super) async fn save<'a>(
        &self,
        runs: impl IntoIterator<Item = &'a Run>,
    ) -> Result<(), Error> {
        let runs: Vec<&Run> = runs.into_iter().collect();
        let rows: Vec<Row> = runs.iter().map(|run| Row::new(&self.id, run)).collect();
        let store = self.store.clone();
        joined(tokio::task::spawn_blocking(move || store.put(&rows)).await)?;
        runs.into_iter().for_each(|run| self.reporter.run(run));
        Ok(())
    }

    pub(super) fn inbox(&self, uid: &str) -> Inbox {
        let (sender, inbox) = mpsc::unbounded_channel();
        self.inboxes.lock().insert(uid.to_owned(), sender);
        inbox
    }

    pub(super) fn close_inbox(&self, uid: &str) {
        self.inboxes.lock().remove(uid);
    }

    /// Passes a request to a run, unless that has ended.
    pub(super) fn send(&self, uid: &str, request: Request) {
        if let Some(inbox) = self.inboxes.lock().get(uid) {
            let _ = inbox.send(request);
        }
    }

    pub(crate) fn warn(&self, message: String) {
        if self.warnings.lock().insert(message.clone()) {
            self.reporter.warning(&self.mask.text(&message));
        }
    }

    /// Notes a fault of the machine's. The first is kept.
    pub(crate) fn report_trouble(&self, problem: &str) {
        self.trouble.get_or_init(|| problem.to_owned());
    }

    pub(super) fn trouble(&self) -> Option<String> {
        self.trouble.get().cloned()
    }
}
