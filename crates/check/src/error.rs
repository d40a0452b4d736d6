//! What keeps a check from being made.

use std::io;
use std::path::PathBuf;

use tekrun_model::Diagnostic;

/// A fault in what is checked is a finding, and none of these.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A path or a flag cannot be used.
    #[error("{0}")]
    Usage(String),
    /// A file that steers the check cannot be used.
    #[error(transparent)]
    Input(#[from] Diagnostic),
    /// The cluster, or a program that is needed, does not answer.
    #[error("{0}")]
    Unavailable(String),
    /// A file cannot be replaced. It is as it was.
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, io::Error),
}

impl Error {
    pub(crate) fn unreadable(path: &std::path::Path, error: &io::Error) -> Self {
        Self::Usage(format!("cannot read {}: {error}", path.display()))
    }
}
