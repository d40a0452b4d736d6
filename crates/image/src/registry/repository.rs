//! One repository, as one pull or push sees it.

use parking_lot::Mutex;
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue, LINK};
use reqwest::{Method, Response, StatusCode};
use serde::Deserialize;
use tekrun_diagnosis::PullCause;

use super::challenge::Challenge;
use super::transport::{Link, Pass, Request, host, unexpected};
use crate::describe::{Document, Documents};
use crate::error::bad_image;
use crate::login::{Credential, Login};
use crate::manifest::{INDEX_TYPES, MANIFEST_TYPES};
use crate::{Digest, Logins, Reference, go_json};

const MAX_MANIFEST_MIB: usize = 4;
const MAX_CONFIG_MIB: usize = 16;
const MAX_TAG_PAGES: usize = 10;

pub(crate) struct Repository<'a> {
    pub(super) link: Link<'a>,
    reference: &'a Reference,
    logins: &'a Logins,
    access: Mutex<Access>,
}

#[derive(Default)]
struct Access {
    /// The newest pass for each host that has asked for one.
    passes: Vec<Pass>,
    /// How many logins were refused. They are not sent again, lest an account be locked.
    refused: usize,
}

impl<'a> Repository<'a> {
    pub(super) fn new(link: Link<'a>, reference: &'a Reference, logins: &'a Logins) -> Self {
        Self { link, reference, logins, access: Mutex::default() }
    }

    /// The digest that the reference points at. HEAD comes first, as pull limits count only GET.
    pub(crate) async fn resolve(&self) -> Result<Digest, PullCause> {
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

    /// The repository's tags, as many as the first few pages hold.
    pub(crate) async fn tags(&self) -> Result<Vec<String>, PullCause> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }

        let mut tags: Vec<String> = Vec::new();
        for _ in 0..MAX_TAG_PAGES {
            let mut request = self.request("tags", "list");
            let last = tags.last().map(|last| ("last", last));
            request.url.query_pairs_mut().append_pair("n", "1000").extend_pairs(last);
            let (headers, body) = self.fetch_whole(&request, MAX_MANIFEST_MIB << 20).await?;
            let page = body.and_then(|body| go_json::from_slice::<Page>(&body).ok());
            tags.extend(page.and_then(|page| page.tags).unwrap_or_default());
            if !headers.contains_key(LINK) {
                break;
            }
        }
        Ok(tags)
    }

    pub(super) fn request(&self, collection: &str, name: &str) -> Request {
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
        let (_, body) = self.fetch_whole(request, mib << 20).await?;
        body.ok_or_else(|| bad_image(format!("its {name} is larger than {mib} MiB")))
    }

    /// The headers of the answer to a request, and its body unless that is longer than `limit`.
    async fn fetch_whole(
        &self,
        request: &Request,
        limit: usize,
    ) -> Result<(HeaderMap, Option<Vec<u8>>), PullCause> {
        let mut backoff = self.link.backoff();
        loop {
            let response = self.fetch(request).await?;
            let host = host(response.url());
            let headers = response.headers().clone();
            match self.link.body_of(response).document(limit).await {
                Ok(body) => return Ok((headers, body)),
                Err(setback) => backoff.wait(&host, setback).await?,
            }
        }
    }

    /// Sends a request that must succeed.
    pub(super) async fn fetch(&self, request: &Request) -> Result<Response, PullCause> {
        let response = self.send(request).await?;
        if response.status().is_success() { Ok(response) } else { Err(unexpected(&response)) }
    }

    /// Sends a request, and logs in if it is asked to: at first, and whenever a token has expired.
    pub(super) async fn send(&self, request: &Request) -> Result<Response, PullCause> {
        let passes = self.access.lock().passes.clone();
        let mut response = self.link.send(request, &passes).await?;
        if self.is_refused_here(&response) {
            response = self.log_in(request, &self.challenge_of(&response)).await?;
        }
        // A host that the registry redirects to is a stranger, and is shown no login.
        if response.status() == StatusCode::UNAUTHORIZED {
            response =
                self.retry(request, &self.challenge_of(&response), None).await?.unwrap_or(response);
        }
        if response.status() == StatusCode::NOT_FOUND {
            Err(self.not_found())
        } else {
            Ok(response)
        }
    }

    /// Tries each login in turn and then none, so that a stale login cannot bar a public image.
    async fn log_in(
        &self,
        request: &Request,
        challenge: &Challenge,
    ) -> Result<Response, PullCause> {
        let logins = self.logins.matching(self.reference).await;
        let mut credentials: Vec<_> =
            logins.iter().filter_map(|login| login.credential.as_ref().ok()).map(Some).collect();
        let refused = self.access.lock().refused.min(credentials.len());
        credentials.push(None);

        let mut missing = false;
        for (refused, credential) in credentials.into_iter().enumerate().skip(refused) {
            match self.retry(request, challenge, credential).await? {
                // Some registries hide what a login may not see, so the next may still find it.
                Some(response) if response.status() == StatusCode::NOT_FOUND => missing = true,
                Some(response) if !self.is_refused_here(&response) => {
                    self.access.lock().refused = refused;
                    return Ok(response);
                }
                _ => {}
            }
        }
        let registry = self.reference.registry().to_owned();
        let tried = logins.iter().map(Login::to_string).collect();
        Err(if missing { self.not_found() } else { PullCause::Denied { registry, tried } })
    }

    /// Sends a request again with the pass that a login earns, if it earns one, and keeps the pass.
    async fn retry(
        &self,
        request: &Request,
        challenge: &Challenge,
        credential: Option<&Credential>,
    ) -> Result<Option<Response>, PullCause> {
        let Some(pass) = challenge.answer(&self.link, credential).await? else { return Ok(None) };
        let passes = {
            let passes = &mut self.access.lock().passes;
            passes.retain(|old| !old.is_for(&challenge.url));
            passes.push(pass);
            passes.clone()
        };
        self.link.send(request, &passes).await.map(Some)
    }

    fn is_refused_here(&self, response: &Response) -> bool {
        matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
            && response.url().origin() == self.link.api.origin()
    }

    fn challenge_of(&self, response: &Response) -> Challenge {
        Challenge::of(response, self.reference.repository())
    }

    fn not_found(&self) -> PullCause {
        PullCause::NotFound { registry: self.reference.registry().to_owned() }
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
