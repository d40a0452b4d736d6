//! Taking containers, volumes and images out of a daemon.

use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::api::{self, Api, Fault};
use crate::ledger::{Entry, IMAGES, Ledger, SESSIONS};

/// The label with the id of the process that a container is from.
pub(crate) const SESSION_LABEL: &str = "tekrun.dev/session";

/// How long something may be in use, or on its way out, before that is a fault.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(40);

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(crate) fn memory_volume(session: &str) -> String {
    format!("tekrun-{session}-memory")
}

/// The daemon refuses while it is removing the same thing, or something that needs it.
async fn remove(api: &Api, path: &str, query: &[(&str, &str)]) -> Result<(), Fault> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match api::send(api.request(Method::DELETE, path, query)).await {
            Err(fault) if fault.is_not_found() => return Ok(()),
            Err(Fault::Refused(..)) if Instant::now() < deadline => sleep(RETRY).await,
            outcome => return outcome.map(drop),
        }
    }
}

/// Kills a container, and waits until it is gone.
pub(crate) async fn container(api: &Api, id: &str) -> Result<(), Fault> {
    remove(api, &format!("/containers/{id}"), &[("force", "true"), ("v", "true")]).await
}

pub(crate) async fn containers(api: &Api, ids: &[String]) -> Result<(), Fault> {
    join_all(ids.iter().map(|id| container(api, id))).await.into_iter().collect()
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    id: String,
    #[serde(default)]
    mounts: Value,
}

/// Removes all that one process has in the daemon, and then its entry.
pub(crate) async fn session(api: &Api, session: &Entry) -> Outcome {
    let filters = json!({"label": [format!("{SESSION_LABEL}={}", session.name)]}).to_string();
    let query = [("all", "true"), ("filters", &filters)];
    let listed: Vec<Listed> =
        api::read(api.request(Method::GET, "/containers/json", &query)).await?;
    // The depot goes last, as the others have mounts inside its volumes.
    let memory = memory_volume(&session.name);
    let is_depot =
        |it: &&Listed| it.mounts.as_array().into_iter().flatten().any(|it| it["Name"] == memory);
    let (depots, others): (Vec<_>, Vec<_>) = listed.iter().partition(is_depot);
    for group in [others, depots] {
        containers(api, &Vec::from_iter(group.iter().map(|it| it.id.clone()))).await?;
    }
    remove(api, &format!("/volumes/{memory}"), &[]).await?;
    Ok(session.strike()?)
}

/// Removes what killed processes have left.
pub(crate) async fn leftovers(api: &Api, ledger: &Ledger) -> Outcome {
    let entries = ledger.abandoned(SESSIONS, Duration::ZERO)?;
    // One that will not go does not keep the others.
    join_all(entries.iter().map(|entry| session(api, entry))).await.into_iter().collect()
}

/// What [`prune`] did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Pruned {
    /// How many images were removed.
    pub images: usize,
    /// Why something stays, for each daemon in which it does.
    pub problems: Vec<String>,
}

/// Removes what killed processes have left, and the images that have not been used for a time, from
/// each daemon that has a ledger in this folder. No other daemon is asked.
///
/// # Errors
///
/// If the ledgers cannot be read.
pub async fn prune(ledgers: &Path, unused_for: Duration) -> std::io::Result<Pruned> {
    let mut pruned = Pruned::default();
    for ledger in Ledger::all(ledgers)? {
        let images = ledger.abandoned(IMAGES, unused_for)?;
        if images.is_empty() && ledger.abandoned(SESSIONS, Duration::ZERO)?.is_empty() {
            continue;
        }
        if let Err(error) = prune_one(&ledger, images, &mut pruned.images).await {
            pruned.problems.push(error.to_string());
        }
    }
    Ok(pruned)
}

async fn prune_one(ledger: &Ledger, images: Vec<Entry>, removed: &mut usize) -> Outcome {
    let (api, _) = Api::connect(&ledger.endpoint).await?;
    leftovers(&api, ledger).await?;
    for entry in images {
        let path = format!("/images/{}", ledger.image(&entry.name));
        // Forced, the name goes even if a container has the same image under another.
        match api::send(api.request(Method::DELETE, &path, &[("force", "true")])).await {
            Err(fault) if fault.is_not_found() => {}
            outcome => outcome.map(|_| *removed += 1)?,
        }
        entry.strike()?;
    }
    Ok(())
}
