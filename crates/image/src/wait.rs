//! Telling users of long waits.

use std::pin::Pin;
use std::time::Duration;

use tokio::time::{Instant, timeout};

/// The target of the `tracing` events that say what is being waited for.
pub const LOG_TARGET: &str = "tekrun::wait";
/// A shorter wait is not worth a line.
const FIRST_NOTICE: Duration = Duration::from_secs(5);
pub(crate) const BETWEEN_NOTICES: Duration = Duration::from_secs(20);

/// Awaits `work`, and calls `notify` now and then with the time that it has taken so far.
///
/// The work is boxed because a request's future is large, and each caller's would hold it twice.
pub async fn with_notices<T>(
    mut work: Pin<Box<impl Future<Output = T>>>,
    notify: impl Fn(Duration),
) -> T {
    let start = Instant::now();
    let mut pause = FIRST_NOTICE;
    loop {
        match timeout(pause, &mut work).await {
            Ok(outcome) => return outcome,
            Err(_) => notify(start.elapsed()),
        }
        pause = BETWEEN_NOTICES;
    }
}

/// Logs that `subject` has not answered in full yet.
pub fn log(subject: impl std::fmt::Display, waited: Duration) {
    tracing::info!(target: LOG_TARGET, "still waiting for {subject} after {}s", waited.as_secs());
}
