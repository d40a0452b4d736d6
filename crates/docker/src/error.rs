//! Why there is no daemon to use, and whose fault a failure is.

use std::fmt::Display;
use std::io;

use tekrun_sandbox::Error;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why no daemon can run containers for this process.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct Unusable {
    /// What is wrong.
    pub problem: String,
    /// What the user can do about it.
    pub remedy: String,
}

impl Unusable {
    pub(crate) fn new(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { problem: problem.into(), remedy: remedy.into() }
    }
}

/// Says what could not be done through no fault of a spec's, for `map_err`.
pub(crate) fn cannot<E: Display>(action: impl Display) -> impl FnOnce(E) -> Error {
    move |why| Error::Daemon(format!("cannot {action}: {why}"))
}

/// Says what a spec asks for and the daemon's side refuses, for `map_err`.
pub(crate) fn refused(action: impl Display) -> impl FnOnce(String) -> Error {
    move |why| match why.to_lowercase().contains("no space left") {
        true => cannot(action)(format_args!("{why}; free some space on the daemon's disk")),
        false => Error::Config(format!("cannot {action}: {why}")),
    }
}

/// Does work that blocks. It runs to its end even if nobody waits.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
