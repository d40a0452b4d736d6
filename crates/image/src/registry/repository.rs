//! One repository, as one pull sees it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use reqwest::header::{ACCEPT, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use tekrun_diagnosis::PullCause;

use super::challenge::Challenge;
use super::retry::Setback;
use super::transport::{Link, Pass, Request, body_within, host, unexpected, why};
use crate::describe::{Document, Documents};
use crate::error::bad_image;
use crate::login::Login;
use crate::manifest::{INDEX_TYPES, MANIFEST_TYPES};
use crate::{Digest, Logins, Reference};

const MAX_MANIFEST_MIB: usize = 4;
const MAX_CONFIG_MIB: usize = 16;

pub(crate) struct Repository<'a> {
    pub(super) link: Link<'a>,
    reference: &'a Reference,
    logins: &'a Logins,
    access: Mutex<Access>,
}

/// What worked last.
#[derive(Clone, Default)]
struct Access {
    pass: Option<Pass>,
    /// How many logins were refused before it. They are not sent again, lest an account be locked.
    refused: usize,
}

impl<'a> Repository<'a> {
    pub(super) fn new(link: Link<'a>, reference: &'a Reference, logins: &'a Logins) -> Self {
        Self { link, reference, logins, access: Mutex::default() }
    }

    /// The digest that the reference points at. It asks with HEAD, which counts against no pull limit.
    pub(super) async fn resolve(&self) -> Result<Digest, PullCause> {
        let get = self.manifest_request(&self.reference.version());
        let response = self.send(&Request { method: Method::HEAD, ..get.clone() }).await?;
        let stated =
            || response.headers().get("docker-content-digest")?.to_str().ok()?.parse().ok();
        let pinned = self.reference.digest().cloned();
        match pinned.clone().or_else(stated) {
            Some(digest) if response.status().is_success() => Ok(digest),
            _ => {
                let manifest = self.download(&get, Document::Manifest).await?;
                Ok(pinned.unwrap_or_else(|| Digest::of(&manifest)))
            }
        }
    }

    fn request(&self, collection: &str, name: &str) -> Request {
        let mut url = self.link.api.clone();
        url.set_path(&format!("/v2/{}/{collection}/{name}", self.reference.repository()));
        Request::get(url)
    }

    fn manifest_request(&self, version: &str) -> Request {
        let mut request = self.request("manifests", version);
        let types = [INDEX_TYPES, MANIFEST_TYPES].concat().join(", ");
        request.headers.extend(HeaderValue::try_from(types).map(|types| (ACCEPT, types)));
        request
    }

    pub(super) fn blob_request(&self, digest: &Digest) -> Request {
        self.request("blobs", &digest.to_string())
    }

    async fn download(&self, request: &Request, kind: Document) -> Result<Vec<u8>, PullCause> {
        let (name, mib) = match kind {
            Document::Manifest => ("manifest", MAX_MANIFEST_MIB),
            Document::Config => ("config", MAX_CONFIG_MIB),
        };
        let mut backoff = self.link.backoff();
        loop {
            let mut response = self.fetch(request).await?;
            match body_within(&mut response, mib << 20).await {
                Ok(Some(body)) => return Ok(body),
                Ok(None) => return Err(bad_image(format!("its {name} is larger than {mib} MiB"))),
                Err(error) => {
                    backoff.wait(&host(response.url()), Setback::failed(why(&error))).await?;
                }
            }
        }
    }

    /// Sends a request that must succeed.
    pub(super) async fn fetch(&self, request: &Request) -> Result<Response, PullCause> {
        let response = self.send(request).await?;
        if response.status().is_success() { Ok(response) } else { Err(unexpected(&response)) }
    }

    /// Sends a request, and logs in if it is asked to: at first, and whenever a token has expired.
    async fn send(&self, request: &Request) -> Result<Response, PullCause> {
        let access = self.access().clone();
        let response = self.link.send(request, access.pass.as_ref()).await?;
        match response.status() {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let challenge = Challenge::of(&response, self.reference.repository());
                self.log_in(request, &challenge, access.refused).await
            }
            StatusCode::NOT_FOUND => Err(self.not_found()),
            _ => Ok(response),
        }
    }

    /// Tries each login in turn and then none, so that a stale login cannot bar a public image.
    async fn log_in(
        &self,
        request: &Request,
        challenge: &Challenge,
        refused: usize,
    ) -> Result<Response, PullCause> {
        // A host that the registry redirects to is a stranger, and is shown no login.
        let (registry, logins) = if challenge.url.origin() == self.link.api.origin() {
            (self.reference.registry().to_owned(), self.logins.matching(self.reference).await)
        } else {
            (host(&challenge.url), Vec::new())
        };
        let mut credentials: Vec<_> =
            logins.iter().filter_map(|login| login.credential.as_ref().ok()).map(Some).collect();
        let refused = refused.min(credentials.len());
        credentials.push(None);

        let mut missing = false;
        for (refused, credential) in credentials.into_iter().enumerate().skip(refused) {
            let Some(pass) = challenge.answer(&self.link, credential).await? else { continue };
            let response = self.link.send(request, Some(&pass)).await?;
            match response.status() {
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {}
                // Some registries hide what a login may not see, so the next may still find it.
                StatusCode::NOT_FOUND => missing = true,
                _ => {
                    *self.access() = Access { pass: Some(pass), refused };
                    return Ok(response);
                }
            }
        }
        let tried = logins.iter().map(Login::to_string).collect();
        Err(if missing { self.not_found() } else { PullCause::Denied { registry, tried } })
    }

    fn not_found(&self) -> PullCause {
        PullCause::NotFound { registry: self.reference.registry().to_owned() }
    }

    fn access(&self) -> MutexGuard<'_, Access> {
        self.access.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Documents for Repository<'_> {
    type Error = PullCause;

    async fn read(&self, kind: Document, digest: &Digest) -> Result<Vec<u8>, PullCause> {
        let request = match kind {
            Document::Manifest => self.manifest_request(&digest.to_string()),
            Document::Config => self.blob_request(digest),
        };
        let content =
            self.download(&request, kind).await.map_err(|cause| in_part(cause, digest))?;
        digest.verify(&content)?;
        Ok(content)
    }
}

/// Once a reference is resolved, what is not found is a hole in the image and no misspelt name.
pub(super) fn in_part(cause: PullCause, part: &Digest) -> PullCause {
    match cause {
        PullCause::NotFound { registry } => bad_image(format!("{registry} lacks its part {part}")),
        other => other,
    }
}
