//! HTTP as a registry needs it: which connections are allowed, redirects, and retries.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Method, Response, StatusCode, Url};
use tekrun_diagnosis::PullCause;
use tokio::sync::{OnceCell, Semaphore};

use super::Network;
use super::body::Body;
use super::http::{causes, is_barred, is_loopback, redirect_of, why};
use super::retry::{Backoff, Patience, Setback, retry_after, unreachable};
use crate::progress::Report;
use crate::reference::{DOCKER_HUB, DOCKER_HUB_API};
use crate::tasks::blocking;

const MAX_REDIRECTS: usize = 10;
/// Bounds the sockets that are open when a thousand tasks start at once.
const MAX_PENDING_REQUESTS: usize = 32;

/// The connection pools. Each is made when first needed, since that reads every root certificate.
#[derive(Debug)]
pub(super) struct Connections {
    patience: Patience,
    network: Arc<Network>,
    remote: OnceCell<reqwest::Client>,
    /// Ignores the proxy variables, as Docker does for this machine's own addresses.
    loopback: OnceCell<reqwest::Client>,
    pending: Semaphore,
}

impl Default for Connections {
    fn default() -> Self {
        Self::new(Patience::default(), Network::default())
    }
}

impl Connections {
    pub(super) fn new(patience: Patience, network: Network) -> Self {
        let pending = Semaphore::new(MAX_PENDING_REQUESTS);
        Self {
            patience,
            network: Arc::new(network),
            remote: OnceCell::new(),
            loopback: OnceCell::new(),
            pending,
        }
    }

    /// Finds a registry's API: on HTTPS, or on HTTP for a loopback address that speaks no TLS.
    pub(super) async fn link<'a>(
        &'a self,
        registry: &str,
        report: Report<'a>,
    ) -> Result<Link<'a>, PullCause> {
        let host = if registry == DOCKER_HUB { DOCKER_HUB_API } else { registry };
        let api_on = |scheme| {
            Url::parse(&format!("{scheme}://{host}/v2/"))
                .map_err(|error| PullCause::BadReference { reason: error.to_string() })
        };
        let mut api = api_on("https")?;
        if is_loopback(&api)
            && let Err(Failure::Passing(_)) = self.exchange(&Request::get(api.clone())).await
        {
            api = api_on("http")?;
        }
        Ok(Link { connections: self, api, report })
    }

    /// One request and its answer, whatever its status.
    async fn exchange(&self, request: &Request) -> Result<Response, Failure> {
        let Request { method, url, headers, body } = request;
        let refuse = |reason: String| Failure::Lasting(PullCause::BadReference { reason });
        self.network.admit(url).map_err(|barred| refuse(barred.to_string()))?;
        let direct = is_loopback(url);
        let pool = if direct { &self.loopback } else { &self.remote };
        let (patience, network) = (self.patience, self.network.clone());
        let pool = pool.get_or_try_init(|| blocking(move || network.pool(patience, direct))).await;
        let pool = pool.map_err(|error| Failure::Lasting(unreachable(&host(url), why(&error))))?;

        let mut builder = pool.request(method.clone(), url.clone()).headers(headers.clone());
        if let Some(body) = body {
            builder = builder.body(body.clone());
        }
        let _permit = self.pending.acquire().await;
        builder.send().await.map_err(|error| match certificate_problem(&error) {
            Some(reason) => {
                Failure::Lasting(PullCause::UntrustedCertificate { registry: host(url), reason })
            }
            None if is_barred(&error) => refuse(why(&error)),
            None if error.is_connect() => Failure::Passing(Setback::NoConnection(why(&error))),
            None if error.is_timeout() => Failure::Passing(Setback::TooSlow(why(&error))),
            None => Failure::Passing(Setback::failed(why(&error))),
        })
    }
}

enum Failure {
    Passing(Setback),
    Lasting(PullCause),
}

#[derive(Clone)]
pub(super) struct Request {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) body: Option<Bytes>,
}

impl Request {
    pub(super) fn get(url: Url) -> Self {
        Self { method: Method::GET, url, headers: HeaderMap::new(), body: None }
    }
}

/// An `Authorization` header, which goes only to the scheme, host and port it is for.
#[derive(Clone)]
pub(super) struct Pass {
    audience: Url,
    header: HeaderValue,
}

impl Pass {
    /// `None` if the value cannot stand in a header.
    pub(super) fn new(audience: &Url, value: &str) -> Option<Self> {
        let mut header = HeaderValue::from_str(value).ok()?;
        header.set_sensitive(true);
        Some(Self { audience: audience.clone(), header })
    }

    pub(super) fn is_for(&self, url: &Url) -> bool {
        self.audience.origin() == url.origin()
    }
}

/// The way to one registry, and to wherever it sends its clients.
pub(super) struct Link<'a> {
    connections: &'a Connections,
    /// The root of the registry's API, which ends in `/v2/`.
    pub(super) api: Url,
    report: Report<'a>,
}

impl<'a> Link<'a> {
    pub(super) fn backoff(&self) -> Backoff<'a> {
        Backoff::new(self.connections.patience, self.report)
    }

    pub(super) fn body_of(&self, response: Response) -> Body {
        Body::new(response, self.connections.patience.stall)
    }

    /// Sends a request until the answer is neither a redirect nor a failure that may pass.
    pub(super) async fn send(
        &self,
        request: &Request,
        passes: &[Pass],
    ) -> Result<Response, PullCause> {
        let mut backoff = self.backoff();
        loop {
            let mut hop = request.clone();
            match self.follow(&mut hop, passes).await.and_then(unless_passing) {
                Ok(response) => return Ok(response),
                Err(Failure::Lasting(cause)) => return Err(cause),
                Err(Failure::Passing(setback)) => backoff.wait(&host(&hop.url), setback).await?,
            }
        }
    }

    /// Follows redirects, leaving `hop` at the last request that was made.
    async fn follow(&self, hop: &mut Request, passes: &[Pass]) -> Result<Response, Failure> {
        let refuse = |reason: String| Err(Failure::Lasting(unreachable(&host(&self.api), reason)));
        for _ in 0..=MAX_REDIRECTS {
            if !may_visit(&self.api, &hop.url) {
                return refuse(format!("it points to {} without HTTPS", host(&hop.url)));
            }
            match passes.iter().find(|pass| pass.is_for(&hop.url)) {
                Some(pass) => hop.headers.insert(AUTHORIZATION, pass.header.clone()),
                None => hop.headers.remove(AUTHORIZATION),
            };
            let response = self.connections.exchange(hop).await?;
            let Some(next) = redirect_of(&response) else { return Ok(response) };
            if hop.body.is_some() && next.origin() != hop.url.origin() {
                return refuse(format!("it redirects a login to {}", host(&next)));
            }
            hop.url = next;
        }
        refuse(format!("it redirects more than {MAX_REDIRECTS} times"))
    }
}

fn may_visit(api: &Url, url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url) && is_loopback(api))
}

fn unless_passing(response: Response) -> Result<Response, Failure> {
    let retry_after = retry_after(response.headers(), SystemTime::now());
    match response.status() {
        StatusCode::TOO_MANY_REQUESTS => Err(Failure::Passing(Setback::Throttled { retry_after })),
        StatusCode::NOT_IMPLEMENTED => Ok(response),
        status if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => {
            Err(Failure::Passing(Setback::Failed { reason: answered(status), retry_after }))
        }
        _ => Ok(response),
    }
}

/// The cause for a status that the protocol has no use for.
pub(super) fn unexpected(response: &Response) -> PullCause {
    unreachable(&host(response.url()), answered(response.status()))
}

fn answered(status: StatusCode) -> String {
    format!("it answers {status}")
}

/// Messages name only the host, since the rest of a URL may be a signed grant of access.
pub(super) fn host(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"))
}

fn certificate_problem(error: &reqwest::Error) -> Option<String> {
    causes(error).find_map(|cause| match cause.downcast_ref()? {
        rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer) => {
            Some(unknown_issuer(std::env::var_os("SSL_CERT_FILE").as_deref().map(Path::new)))
        }
        rustls::Error::InvalidCertificate(problem) => Some(problem.to_string()),
        _ => None,
    })
}

/// `SSL_CERT_FILE` replaces the machine's authorities, so a mistake in it leaves none.
fn unknown_issuer(authorities: Option<&Path>) -> String {
    let Some(file) = authorities.filter(|file| !file.as_os_str().is_empty()) else {
        return "no authority that this machine trusts has signed it".to_owned();
    };
    match File::open(file) {
        Ok(_) => format!("no authority in SSL_CERT_FILE, {file:?}, has signed it"),
        Err(error) => format!("SSL_CERT_FILE names {file:?}, which cannot be read: {error}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_issuer_names_the_authorities_that_were_asked() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(unknown_issuer(None).contains("this machine"));
        assert!(unknown_issuer(Some(file.path())).contains("no authority in SSL_CERT_FILE"));
        assert!(
            unknown_issuer(Some(&file.path().with_extension("gone"))).contains("cannot be read")
        );
    }

    #[test]
    fn plain_http_stays_between_loopback_addresses() {
        for (api, url, allowed) in [
            ("https://r.test", "https://cdn.test", true),
            ("https://r.test", "http://r.test", false),
            ("https://r.test", "http://127.0.0.1", false),
            ("http://localhost:5000", "http://[::1]:5001", true),
            ("http://localhost:5000", "http://localhost.test", false),
            ("http://localhost:5000", "file:///etc/passwd", false),
        ] {
            let verdict = may_visit(&api.parse().unwrap(), &url.parse().unwrap());
            assert_eq!(verdict, allowed, "from {api} to {url}");
        }
    }
}
