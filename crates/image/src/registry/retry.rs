//! When to try again, and when to give up.

use std::time::{Duration, Instant, SystemTime};

use reqwest::header::{HeaderMap, RETRY_AFTER};
use tekrun_diagnosis::PullCause;

use crate::progress::{Progress, Report};

/// A host that cannot even be connected to is seldom back soon, and users want to know at once.
const MAX_CONNECTS: u32 = 3;
/// A second connection may reach a faster server, and a third would only keep the user waiting.
const MAX_SLOW_ANSWERS: u32 = 2;
/// A response makes headway with each this many bytes. Any working line carries far more in the time
/// of [`Patience::stall`].
pub(super) const HEADWAY_BYTES: usize = 16 << 10;
/// The wait between tries stops growing at `2^MAX_DOUBLINGS` times the first.
const MAX_DOUBLINGS: u32 = 5;

/// How long to bear with a registry that fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patience {
    /// How long a response's headers may take, and then each 16 KiB of its body.
    pub stall: Duration,
    /// The wait after a first failure. Later waits double, or follow `Retry-After`.
    pub first_wait: Duration,
    /// How long one request may go on failing.
    pub total: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self {
            stall: Duration::from_secs(30),
            first_wait: Duration::from_millis(500),
            total: Duration::from_secs(120),
        }
    }
}

/// A failure that may clear by itself.
pub(super) enum Setback {
    NoConnection(String),
    TooSlow(String),
    Failed { reason: String, retry_after: Option<Duration> },
    Throttled { retry_after: Option<Duration> },
}

impl Setback {
    pub(super) fn failed(reason: impl Into<String>) -> Self {
        Self::Failed { reason: reason.into(), retry_after: None }
    }
}

/// The failures of one request so far.
pub(super) struct Backoff<'a> {
    patience: Patience,
    report: Report<'a>,
    failures: u32,
    slow_answers: u32,
    failing_since: Option<Instant>,
    /// The new bytes since the failures were last forgotten.
    received: usize,
}

impl<'a> Backoff<'a> {
    pub(super) fn new(patience: Patience, report: Report<'a>) -> Self {
        Self { patience, report, failures: 0, slow_answers: 0, failing_since: None, received: 0 }
    }

    /// Counts new bytes, and forgets the failures once they amount to headway.
    pub(super) fn advance(&mut self, bytes: usize) {
        self.received += bytes;
        if self.received >= HEADWAY_BYTES {
            *self = Self::new(self.patience, self.report);
        }
    }

    /// Waits until the next try is due, or gives the cause if there is to be none.
    pub(super) async fn wait(&mut self, host: &str, setback: Setback) -> Result<(), PullCause> {
        let (reason, retry_after) = match &setback {
            Setback::NoConnection(reason) | Setback::TooSlow(reason) => (reason.as_str(), None),
            Setback::Failed { reason, retry_after } => (reason.as_str(), *retry_after),
            Setback::Throttled { retry_after } => ("too many requests", *retry_after),
        };
        let doubled =
            self.patience.first_wait.saturating_mul(1 << self.failures.min(MAX_DOUBLINGS));
        let wait = doubled.max(retry_after.unwrap_or_default());
        self.failures += 1;
        self.slow_answers += u32::from(matches!(setback, Setback::TooSlow(_)));

        let spent = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        let out_of_time = spent.saturating_add(wait) > self.patience.total;
        match setback {
            Setback::Throttled { .. } if out_of_time => {
                Err(PullCause::Throttled { registry: host.to_owned(), cached: false })
            }
            Setback::NoConnection(_) if self.failures >= MAX_CONNECTS => {
                Err(unreachable(host, reason))
            }
            _ if out_of_time || self.slow_answers >= MAX_SLOW_ANSWERS => {
                Err(unreachable(host, reason))
            }
            _ => {
                (self.report)(Progress::Retrying { reason: format!("{host}: {reason}"), wait });
                tokio::time::sleep(wait).await;
                Ok(())
            }
        }
    }
}

pub(super) fn unreachable(host: &str, reason: impl Into<String>) -> PullCause {
    PullCause::Unreachable { registry: host.to_owned(), reason: reason.into(), cached: false }
}

/// The header gives either seconds or a date.
pub(super) fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let seconds = value.parse().ok().map(Duration::from_secs);
    seconds.or_else(|| httpdate::parse_http_date(value).ok()?.duration_since(now).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(20);
        for (value, seconds) in [
            ("7", Some(7)),
            ("Thu, 01 Jan 1970 00:01:00 GMT", Some(40)),
            ("Thu, 01 Jan 1970 00:00:10 GMT", None),
            ("soon", None),
        ] {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, value.parse().unwrap())]);
            assert_eq!(retry_after(&headers, now), seconds.map(Duration::from_secs), "{value}");
        }
    }
}
