//! A container in which the step program sees to volumes and the network.

use std::io::{self, BufRead, Write};
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tekrun_step::agent::{self, Reply, Request};
use tokio::sync::Mutex;
use tokio_util::io::SyncIoBridge;

use crate::Daemon;
use crate::error::{Result, blocking, cannot};
use crate::launch::extend;
use crate::line::Line;

/// Where a keeper has the depot's volume on disk.
pub(crate) const DISK: &str = "/disk";
/// Where it has the one in memory.
pub(crate) const MEMORY: &str = "/memory";
/// The folder in [`DISK`] with the step program.
pub(crate) const PROGRAMS: &str = "bin";

/// Takes one request at a time. Dropping this ends the container.
#[derive(Debug)]
pub(crate) struct Keeper {
    pub(crate) id: String,
    /// Or why it broke.
    line: Arc<Mutex<Result<Line, String>>>,
}

impl Keeper {
    pub(crate) async fn start(daemon: &Daemon, settings: Value) -> Result<Self> {
        let command = daemon.program().command(&Path::new(DISK).join(PROGRAMS), agent::KEEP);
        let mut config = json!({"Image": daemon.program_image().await?, "Entrypoint": command});
        extend(&mut config, settings);
        let (id, line) = daemon.launch(config).await?;
        Ok(Self { id, line: Arc::new(Mutex::new(Ok(line))) })
    }

    /// Has the line to itself for `talk`, which blocks, and goes on even if nobody waits.
    pub(crate) async fn converse<T: Send + 'static>(
        &self,
        talk: impl FnOnce(&mut dyn Write, &mut dyn BufRead) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut state = self.line.clone().lock_owned().await;
        let outcome = blocking(move || {
            let Line { to, from, .. } = state.as_mut().map_err(|why| io::Error::other(&**why))?;
            talk(&mut SyncIoBridge::new(&mut to.0), &mut SyncIoBridge::new(&mut from.stream))
                .map_err(|error| from.explain(error))
                .inspect_err(|error| *state = Err(error.to_string()))
        });
        outcome.await.map_err(cannot("reach the volumes in the daemon"))
    }

    /// The outer error is the line's, and the inner the keeper's answer.
    pub(crate) async fn ask<T>(&self, request: Request) -> Result<Reply<T>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let talk = move |mut to: &mut dyn Write, mut from: &mut dyn BufRead| {
            agent::send(&mut to, &request).and_then(|()| agent::receive(&mut from))
        };
        self.converse(talk).await
    }

    /// The text of one of its files, which is empty if there is none.
    pub(crate) async fn read(&self, path: &str) -> Result<String> {
        self.ask(Request::Read(path.into())).await?.map_err(cannot(format!("read {path}")))
    }
}
