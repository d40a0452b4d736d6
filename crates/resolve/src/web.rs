//! HTTP for the resolvers: redirects, bounded bodies, and logins that stay with their own host.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Client, Method, StatusCode, Url};
use serde::de::DeserializeOwned;
use tekrun_image::http::{body_within, is_barred, is_loopback, redirect_of, why};
use tekrun_image::{Network, Patience, go_json};
use tokio::sync::OnceCell;

use crate::content::MAX_BYTES;
use crate::failure::{Failure, Result};

const MAX_REDIRECTS: usize = 10;

/// An `Authorization` header, which goes only to the scheme, host and port that it is for.
#[derive(Clone)]
pub(crate) struct Login {
    audience: Url,
    header: HeaderValue,
}

impl Login {
    pub(crate) fn new(audience: &Url, scheme: &str, token: &str) -> Result<Self> {
        let mut header = HeaderValue::from_str(&format!("{scheme} {token}")).map_err(|_| {
            Failure::lasting("the token holds a control character", "correct the Secret")
        })?;
        header.set_sensitive(true);
        Ok(Self { audience: audience.clone(), header })
    }

    pub(crate) fn basic(audience: &Url, user: &str, password: &str) -> Result<Self> {
        Self::new(audience, "Basic", &STANDARD.encode(format!("{user}:{password}")))
    }
}

/// Reads an address of HTTP or HTTPS.
pub(crate) fn address(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        let cause = format!("`{}` is not an address of HTTP or HTTPS", without_login(text));
        Failure::certain(cause, "start it with `https://`")
    })
}

/// An address as it may be shown and recorded.
pub(crate) fn without_login(address: &str) -> String {
    match Url::parse(address) {
        Ok(mut url) if url.scheme().starts_with("http") && url.authority().contains('@') => {
            let _ = (url.set_password(None), url.set_username(""));
            url.into()
        }
        _ => address.to_owned(),
    }
}

/// An address with more segments, each of which stays one whatever it holds.
pub(crate) fn below<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

pub(crate) struct Call<'a> {
    pub(crate) url: Url,
    pub(crate) login: Option<&'a Login>,
    pub(crate) headers: &'a [(&'static str, &'static str)],
    /// With this it is a POST.
    pub(crate) body: Option<Vec<u8>>,
    /// The most bytes that the answer may have.
    pub(crate) limit: usize,
}

impl<'a> Call<'a> {
    pub(crate) fn get(url: Url, login: Option<&'a Login>) -> Self {
        // Room for a file that comes escaped, inside JSON.
        Self { url, login, headers: &[], body: None, limit: 2 * MAX_BYTES }
    }
}

pub(crate) struct Reply {
    /// Where the redirects have led.
    pub(crate) url: Url,
    pub(crate) body: Vec<u8>,
}

#[derive(Debug)]
pub(crate) struct Web {
    network: Arc<Network>,
    patience: Patience,
    /// The one that may use a proxy, and the one for this machine's own addresses.
    pools: [OnceCell<Client>; 2],
}

impl Web {
    pub(crate) fn new(network: Network, patience: Patience) -> Self {
        Self { network: Arc::new(network), patience, pools: Default::default() }
    }

    async fn pool(&self, url: &Url) -> Result<&Client> {
        let (network, patience, direct) = (self.network.clone(), self.patience, is_loopback(url));
        let make = async || {
            let made = tokio::task::spawn_blocking(move || network.pool(patience, direct)).await;
            made.map_err(|it| it.to_string())?.map_err(|it| why(&it))
        };
        self.pools[usize::from(direct)].get_or_try_init(make).await.map_err(Failure::passing)
    }

    pub(crate) async fn json<T: DeserializeOwned>(
        &self,
        url: Url,
        login: Option<&Login>,
    ) -> Result<T> {
        let reply = self.call(Call::get(url, login)).await?;
        let shown = shown(&reply.url);
        // The error would quote a stranger's answer.
        go_json::from_slice(&reply.body)
            .map_err(|_| Failure::garbled(format!("{shown} gives no JSON of the expected form")))
    }

    pub(crate) async fn call(&self, call: Call<'_>) -> Result<Reply> {
        let Call { mut url, login, headers, body, limit } = call;
        for _ in 0..=MAX_REDIRECTS {
            let place = shown(&url);
            let out_of_bounds = |cause: String| {
                Failure::lasting(format!("{place}: {cause}"), "serve it from another address")
            };
            let broken = |error: reqwest::Error| match is_barred(&error) {
                true => out_of_bounds(why(&error)),
                false => Failure::passing(format!("{place} cannot be reached: {}", why(&error))),
            };
            self.network.admit(&url).map_err(|barred| out_of_bounds(barred.to_string()))?;
            let method = if body.is_some() { Method::POST } else { Method::GET };
            let mut request = self.pool(&url).await?.request(method, url.clone());
            for (name, value) in headers {
                request = request.header(*name, *value);
            }
            let login = login.filter(|login| login.audience.origin() == url.origin());
            if let Some(login) = login {
                request = request.header(AUTHORIZATION, login.header.clone());
            }
            if let Some(body) = &body {
                request = request.body(body.clone());
            }
            let mut response = request.send().await.map_err(broken)?;
            if let Some(next) = redirect_of(&response) {
                url = address(next.as_str())?;
                continue;
            }
            judge(response.status(), &place, login.is_some())?;
            let body =
                body_within(&mut response, limit).await.map_err(broken)?.ok_or_else(|| {
                    let cause = format!("{place} sends more than {} MiB", limit >> 20);
                    Failure::lasting(cause, "refer to something smaller")
                })?;
            return Ok(Reply { url, body });
        }
        Err(Failure::garbled(format!("it redirects more than {MAX_REDIRECTS} times")))
    }
}

/// A query may be a signed grant of access.
fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn judge(status: StatusCode, place: &str, has_login: bool) -> Result<()> {
    let cause = format!("{place} answers {status}");
    match status.as_u16() {
        200 => Ok(()),
        401 | 403 if has_login => Err(Failure::lasting(cause, "correct the login in the Secret")),
        401 | 403 => Err(Failure::lasting(
            cause,
            "name a Secret with a login in the resolver's params, and provide it",
        )),
        408 | 429 | 500.. => Err(Failure::passing(cause)),
        // Servers hide what is private behind this too, so it proves nothing.
        _ => Err(Failure::lasting(
            cause,
            "correct the resolver's params; if it is private, give a login",
        )),
    }
}
