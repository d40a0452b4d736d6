//! The body of a response, which has to keep coming at a useful rate.
//!
//! A connection's own timeout only notices silence, so a byte now and then would hold it for ever.

use std::time::Duration;

use bytes::Bytes;
use reqwest::Response;
use tokio::time::{Instant, timeout};

use super::http::why;
use super::retry::{HEADWAY_BYTES, Setback};

/// A manifest, a config, a token or a list of tags may take this many times the stall timeout.
const STALLS_FOR_DOCUMENT: u32 = 4;

pub(super) struct Body {
    pub(super) response: Response,
    /// How long each [`HEADWAY_BYTES`] may take.
    stall: Duration,
    /// The bytes since the last headway, and the time spent waiting for them. Time that the reader
    /// spends on other work is not the registry's fault, and does not count.
    received: usize,
    waited: Duration,
}

impl Body {
    pub(super) fn new(response: Response, stall: Duration) -> Self {
        Self { response, stall, received: 0, waited: Duration::ZERO }
    }

    /// The next piece, or `None` at the end.
    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Setback> {
        let start = Instant::now();
        let piece =
            match timeout(self.stall.saturating_sub(self.waited), self.response.chunk()).await {
                Ok(piece) => piece.map_err(|error| Setback::failed(why(&error)))?,
                Err(_) if self.received == 0 => {
                    return Err(Setback::failed("it does not answer in time"));
                }
                Err(_) => return Err(self.too_slow()),
            };
        self.received += piece.as_ref().map_or(0, Bytes::len);
        self.waited += start.elapsed();
        if self.received >= HEADWAY_BYTES {
            self.received = 0;
            self.waited = Duration::ZERO;
        }
        Ok(piece)
    }

    fn too_slow(&self) -> Setback {
        let kib = HEADWAY_BYTES >> 10;
        Setback::TooSlow(format!("it sends too slowly: under {kib} KiB in {:?}", self.stall))
    }

    /// The whole of a document, or `None` if it is longer than `limit`.
    pub(super) async fn document(mut self, limit: usize) -> Result<Option<Vec<u8>>, Setback> {
        let longest = self.stall.saturating_mul(STALLS_FOR_DOCUMENT);
        let read = async {
            let mut document = Vec::new();
            while let Some(piece) = self.next().await? {
                if document.len() + piece.len() > limit {
                    return Ok(None);
                }
                document.extend_from_slice(&piece);
            }
            Ok(Some(document))
        };
        timeout(longest, read).await.unwrap_or_else(|_| {
            Err(Setback::TooSlow(format!("it sends too slowly: no whole answer in {longest:?}")))
        })
    }
}
