//! Which replica carries out the runs, by a Lease.
//!
//! Times are taken from this process's own clock alone, so the replicas' clocks need not agree.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{Api, Client};
use tekrun_model::kubernetes::ObjectMeta;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{Error, api, names};

/// How long the others wait for a leader that has gone silent.
const TERM_SECONDS: u8 = 15;
const TERM: Duration = Duration::from_secs(TERM_SECONDS as u64);
/// A leader that cannot renew for this long stops, well before another starts.
const RENEW_WITHIN: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Candidate {
    api: Api<Lease>,
    identity: String,
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

impl Candidate {
    /// A container that restarts under the same `identity` takes its own lease back at once.
    pub(crate) fn new(client: Client, identity: String) -> Self {
        Self { api: Api::namespaced(client, names::NAMESPACE), identity }
    }

    /// Does the work whenever this replica leads, and drops it whenever that ends.
    pub(crate) async fn run<F: Future<Output = Infallible>>(
        &self,
        work: impl Fn() -> F,
    ) -> Infallible {
        loop {
            let lease = self.win().await;
            tracing::info!(identity = self.identity, "this replica leads");
            tokio::select! {
                never = work() => match never {},
                () = self.hold(lease) => tracing::warn!("this replica has lost the lead"),
            }
        }
    }

    async fn win(&self) -> Lease {
        let mut changes = pin!(api::watch_one(self.api.clone(), names::APP));
        let mut lease = changes.next().await.flatten();
        let mut wait = None;
        loop {
            let is_free = lease.as_ref().and_then(holder).is_none_or(|it| it == self.identity);
            let patience = wait.take().unwrap_or(if is_free { Duration::ZERO } else { TERM });
            match timeout(patience, changes.next()).await {
                Ok(changed) => lease = changed.flatten(),
                Err(_) => match timeout(RENEW_WITHIN, self.write(lease.clone(), true)).await {
                    Ok(Ok(won)) => return won,
                    _ => wait = Some(RETRY),
                },
            }
        }
    }

    async fn hold(&self, mut lease: Lease) {
        let mut deadline = Instant::now() + RENEW_WITHIN;
        let mut wait = RENEW_EVERY;
        while timeout_at(deadline, sleep(wait)).await.is_ok() {
            let began = Instant::now();
            wait = match timeout_at(deadline, self.write(Some(lease.clone()), true)).await {
                Ok(Ok(renewed)) => {
                    (lease, deadline) = (renewed, began + RENEW_WITHIN);
                    RENEW_EVERY
                }
                Ok(Err(error)) if error.fault() == crate::error::Fault::Passing => RETRY,
                _ => return,
            };
        }
    }

    /// Hands the lead over at once, if this replica has it.
    pub(crate) async fn resign(&self) -> Result<(), Error> {
        match self.api.get_opt(names::APP).await?.filter(|it| holder(it) == Some(&self.identity)) {
            Some(lease) => self.write(Some(lease), false).await.map(drop),
            None => Ok(()),
        }
    }

    /// Takes, renews or gives up the lease, on condition that it is still as `seen`.
    async fn write(&self, seen: Option<Lease>, holds: bool) -> Result<Lease, Error> {
        let (exists, now) = (seen.is_some(), Some(MicroTime(Timestamp::now())));
        let metadata = ObjectMeta { name: Some(names::APP.to_owned()), ..ObjectMeta::default() };
        let mut lease = seen.unwrap_or(Lease { metadata, spec: None });
        let is_takeover = holder(&lease) != Some(&self.identity);
        let spec = lease.spec.get_or_insert_default();
        if is_takeover {
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |it| it.saturating_add(1)));
        }
        spec.holder_identity = holds.then(|| self.identity.clone());
        (spec.renew_time, spec.lease_duration_seconds) = (now, Some(TERM_SECONDS.into()));
        Ok(match exists {
            true => self.api.replace(names::APP, &api::as_tekrun(), &lease).await?,
            false => self.api.create(&api::as_tekrun(), &lease).await?,
        })
    }
}
