//! From a request to its resolver: with the cache, further tries and a time limit.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tekrun_engine::{Answer, Fetched, Request, Unresolved};
use tekrun_image::{Client, Logins, Network, Patience, Rewrite, wait};
use tekrun_model::config::length_of_time;
use tekrun_model::suggest;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::bundle::Bundle;
use crate::cache::Cache;
use crate::failure::{Failure, Result};
use crate::git::Git;
use crate::http::Http;
use crate::hub::Hub;
use crate::inquiry::{CONFIG_MAPS, Inquiry};
use crate::web::Web;
use crate::{Content, Namespace, Rules, cluster};

/// How long one try may take, unless the setting `fetch-timeout` says otherwise.
const FETCH_TIMEOUT: Duration = Duration::from_mins(1);
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// A user waits at the terminal, and can try again.
const TRIES_FOR_USER: u32 = 3;
/// With the waits between them, about half a minute.
const TRIES_FOR_TENANT: u32 = 8;
/// How long `cache: always` keeps what is not pinned.
const ALWAYS: Duration = Duration::from_mins(5);
const AT_ONCE: usize = 16;
/// So that one tenant's slow server leaves room for the others.
const AT_ONCE_FOR_TENANT: usize = 4;
/// No further try starts after this.
const LAST_TRY: Duration = Duration::from_secs(35);
/// Further tries are made here, for all resolvers alike.
const PATIENCE: Patience =
    Patience { stall: Duration::from_secs(30), first_wait: FIRST_WAIT, total: Duration::ZERO };

/// One of Tekton's resolvers that reads from a server, with all that one request has told it.
pub(crate) trait Resolver: Sized {
    /// The ConfigMap with its settings.
    const SETTINGS: &str;
    /// Besides `cache`.
    const PARAMS: &[&str];

    async fn new(inquiry: &mut Inquiry<'_, impl Namespace>, means: &Means) -> Result<Self>;

    /// Whether it gives the same content for ever.
    fn is_pinned(&self) -> bool;

    async fn fetch(&self, means: &Means) -> Result<Content>;
}

/// What resolvers work with.
#[derive(Debug)]
pub(crate) struct Means {
    pub(crate) web: Web,
    pub(crate) registries: Client,
    pub(crate) mirrors: Vec<Rewrite>,
    /// The user's own, if this acts for the user. It may then also run `git`.
    pub(crate) own_logins: Option<Logins>,
}

/// Answers requests. It costs nothing until the first.
#[derive(Debug)]
pub struct Fetcher {
    means: Means,
    cache: Cache,
    is_offline: bool,
    slots: Semaphore,
    tenants_slots: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl Fetcher {
    /// One with the user's own `git` and registry logins, and a cache in `folder` if there is one.
    pub fn for_user(folder: Option<&Path>, is_offline: bool, mirrors: Vec<Rewrite>) -> Self {
        let cache = folder.map_or(Cache::Memory(Default::default()), Cache::in_folder);
        let new = Self::new(Network::default(), mirrors, Some(Logins::from_env()), cache);
        Self { is_offline, ..new }
    }

    /// One that acts for others. It runs no program, reads no file, has no login of its own, and
    /// reaches what the network lets it: see [`Network::fenced`].
    pub fn for_tenants(network: Network, mirrors: Vec<Rewrite>) -> Self {
        Self::new(network, mirrors, None, Cache::Memory(Default::default()))
    }

    fn new(
        network: Network,
        mirrors: Vec<Rewrite>,
        own_logins: Option<Logins>,
        cache: Cache,
    ) -> Self {
        let (web, registries) =
            (Web::new(network.clone(), PATIENCE), Client::over(network, PATIENCE));
        let means = Means { web, registries, mirrors, own_logins };
        Self {
            means,
            cache,
            is_offline: false,
            slots: Semaphore::new(AT_ONCE),
            tenants_slots: Mutex::default(),
        }
    }

    fn slots_of(&self, tenant: &str) -> Arc<Semaphore> {
        let mut all = self.tenants_slots.lock();
        all.retain(|_, slots| Arc::strong_count(slots) > 1);
        all.entry(tenant.to_owned())
            .or_insert_with(|| Semaphore::new(AT_ONCE_FOR_TENANT).into())
            .clone()
    }

    /// Fetches what a request asks for, and reads it.
    pub async fn answer(
        &self,
        request: &Request,
        from: &impl Namespace,
        rules: Rules<'_>,
    ) -> Answer {
        let tries = if from.tenant().is_some() { TRIES_FOR_TENANT } else { TRIES_FOR_USER };
        let mut waits = (0..tries - 1).map(|earlier| FIRST_WAIT * 2_u32.pow(earlier));
        let start = Instant::now();
        loop {
            match (self.try_once(request, from, rules).await, waits.next()) {
                (Err(Failure::Passing(_)), Some(wait)) if start.elapsed() < LAST_TRY => {
                    sleep(wait).await
                }
                (outcome, _) => return outcome.map(Arc::new).map_err(Unresolved::from),
            }
        }
    }

    async fn try_once(
        &self,
        request: &Request,
        from: &impl Namespace,
        rules: Rules<'_>,
    ) -> Result<Fetched> {
        if own_params(&request.resolver).is_none() {
            return from.delegate(request).await;
        }
        let flag = format!("enable-{}-resolver", request.resolver);
        let flags = from.settings(CONFIG_MAPS[0]).await?.unwrap_or_default();
        if flags.get(&flag).is_some_and(|value| value.trim().eq_ignore_ascii_case("false")) {
            let remedy = format!("set `{flag}` to true in the ConfigMap `{}`", CONFIG_MAPS[0]);
            return Err(Failure::lasting("the resolver is turned off", remedy));
        }
        let content = match &*request.resolver {
            "git" => self.content::<Git>(request, from).await,
            "bundles" => self.content::<Bundle>(request, from).await,
            "http" => self.content::<Http>(request, from).await,
            "hub" => self.content::<Hub>(request, from).await,
            _ => return cluster::fetch(request, from).await,
        };
        content?.read(request.kind, rules)
    }

    async fn content<R: Resolver>(
        &self,
        request: &Request,
        from: &impl Namespace,
    ) -> Result<Content> {
        let mut inquiry = Inquiry::new(request, from, from.settings(R::SETTINGS).await?);
        let resolver = R::new(&mut inquiry, &self.means).await?;
        let lifetime = match inquiry.param_or("cache", "default-cache-mode").as_deref() {
            None | Some("auto" | "always") if resolver.is_pinned() => Duration::MAX,
            None | Some("auto" | "never") => Duration::ZERO,
            Some("always") => ALWAYS,
            Some(other) => {
                let cause = format!("`{other}` is not a value of the param `cache`");
                return Err(Failure::certain(cause, "write `auto`, `always` or `never`"));
            }
        };
        let key = inquiry.cache_key();
        match self.cache.get(&key) {
            Some(entry) if self.is_offline || entry.age() < lifetime => return Ok(entry.content),
            None if self.is_offline => {
                let remedy = "fetch it once without `--offline`";
                return Err(Failure::lasting("it is not in the cache", remedy));
            }
            _ => {}
        }

        let limit = inquiry.setting("fetch-timeout").and_then(|it| length_of_time(&it).ok());
        let limit = limit.map_or(FETCH_TIMEOUT, |it| it.unsigned_abs());
        let _own_slot = match from.tenant() {
            Some(tenant) => self.slots_of(tenant).acquire_owned().await.ok(),
            None => None,
        };
        let _slot = self.slots.acquire().await;
        let fetch = wait::with_notices(Box::pin(resolver.fetch(&self.means)), |waited| {
            wait::log(request, waited)
        });
        let content = timeout(limit, fetch).await.map_err(|_| {
            let remedy =
                format!("try again, or raise `fetch-timeout` in the ConfigMap `{}`", R::SETTINGS);
            Failure::lasting(format!("it has not come within {limit:?}"), remedy)
        })??;
        // A user's cache keeps everything, for `--offline`.
        if from.tenant().is_none() || !lifetime.is_zero() {
            self.cache.put(key, content.clone());
        }
        Ok(content)
    }
}

/// The params of a resolver, if it is one of Tekton's own.
fn own_params(resolver: &str) -> Option<&'static [&'static str]> {
    match resolver {
        "git" => Some(Git::PARAMS),
        "bundles" => Some(Bundle::PARAMS),
        "http" => Some(Http::PARAMS),
        "hub" => Some(Hub::PARAMS),
        "cluster" => Some(cluster::PARAMS),
        _ => None,
    }
}

/// A warning for each param that a request's resolver would pass over.
pub fn stray_params(request: &Request) -> Vec<String> {
    let Some(known) = own_params(&request.resolver) else { return Vec::new() };
    let strays = request.params.keys().filter(|it| *it != "cache" && !known.contains(&it.as_str()));
    let warning = |name: &String| {
        let hint = suggest(name, known.iter().copied()).map(|it| format!("; did you mean `{it}`?"));
        format!("the param `{name}` has no effect on {request}{}", hint.unwrap_or_default())
    };
    strays.map(warning).collect()
}
