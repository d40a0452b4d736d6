//! A layer's bytes as one unbroken, verified stream, however often the connection breaks.

use bytes::{Buf, Bytes};
use reqwest::StatusCode;
use reqwest::header::{HeaderValue, RANGE};
use tekrun_diagnosis::PullCause;

use super::body::Body;
use super::repository::{Repository, in_part};
use super::retry::{Backoff, Setback};
use super::transport::host;
use crate::digest::Verifier;
use crate::manifest::Layer;

pub(crate) struct Blob<'a> {
    repository: &'a Repository<'a>,
    layer: &'a Layer,
    transfer: Transfer,
    received: u64,
    verifier: Verifier,
    backoff: Backoff<'a>,
}

/// One response, which may end before the blob does.
struct Transfer {
    body: Body,
    /// How many bytes it repeats, because the server cannot start in the middle.
    repeated: u64,
    /// Whether its end is surely the blob's end: it is not a range, and has a stated length.
    is_whole: bool,
}

impl<'a> Blob<'a> {
    pub(crate) async fn open(
        repository: &'a Repository<'a>,
        layer: &'a Layer,
    ) -> Result<Self, PullCause> {
        let transfer = Transfer::start(repository, layer, 0).await?;
        let (verifier, backoff) = (layer.digest.verifier(), repository.link.backoff());
        Ok(Self { repository, layer, transfer, received: 0, verifier, backoff })
    }

    pub(crate) fn received(&self) -> u64 {
        self.received
    }

    /// The next piece. `None` comes only once the whole has the right digest.
    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, PullCause> {
        loop {
            let complete = self.received == self.layer.size;
            let setback = match self.transfer.next().await {
                Ok(Some(piece)) => return self.accept(piece).map(Some),
                Ok(None) if !complete && !self.transfer.is_whole => {
                    Setback::failed("the download ends early")
                }
                Err(setback) if !complete => setback,
                Ok(None) | Err(_) => return self.verifier.check().map(|()| None),
            };
            self.backoff.wait(&host(self.transfer.body.response.url()), setback).await?;
            self.transfer = Transfer::start(self.repository, self.layer, self.received).await?;
        }
    }

    fn accept(&mut self, piece: Bytes) -> Result<Bytes, PullCause> {
        self.received += piece.len() as u64;
        if self.received > self.layer.size {
            return Err(PullCause::BadLayer {
                digest: self.layer.digest.to_string(),
                reason: format!("the registry sends more than its {} bytes", self.layer.size),
            });
        }
        self.verifier.update(&piece);
        self.backoff.advance(piece.len());
        Ok(piece)
    }
}

impl Transfer {
    async fn start(
        repository: &Repository<'_>,
        layer: &Layer,
        from: u64,
    ) -> Result<Self, PullCause> {
        let mut request = repository.blob_request(&layer.digest);
        if from > 0 {
            let range = HeaderValue::try_from(format!("bytes={from}-"));
            request.headers.extend(range.map(|range| (RANGE, range)));
        }
        let response = repository.fetch(&request).await.map_err(|it| in_part(it, &layer.digest))?;
        let is_range = response.status() == StatusCode::PARTIAL_CONTENT;
        let is_whole = !is_range && response.content_length().is_some();
        let body = repository.link.body_of(response);
        Ok(Self { body, repeated: if is_range { 0 } else { from }, is_whole })
    }

    /// The next piece that is new, and not empty.
    async fn next(&mut self) -> Result<Option<Bytes>, Setback> {
        while let Some(mut piece) = self.body.next().await? {
            let known = piece.len().min(usize::try_from(self.repeated).unwrap_or(usize::MAX));
            piece.advance(known);
            self.repeated -= known as u64;
            if !piece.is_empty() {
                return Ok(Some(piece));
            }
        }
        Ok(None)
    }
}
