//! Why one try at a request has failed.

use tekrun_diagnosis::{PullCause, PullFailure};
use tekrun_engine::Unresolved;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

/// Why one try at a request has failed.
#[derive(Clone, Debug)]
pub enum Failure {
    /// Another try would fail too.
    Lasting(Unresolved),
    /// Another try may work.
    Passing(Unresolved),
}

impl Failure {
    /// The request is wrong as it is written.
    pub fn certain(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Lasting(Unresolved::certain(cause, remedy))
    }

    /// It cannot be answered from here, or with these logins.
    pub fn lasting(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Lasting(Unresolved::new(cause, remedy))
    }

    /// A server cannot be reached, or is in trouble.
    pub fn passing(cause: impl Into<String>) -> Self {
        Self::Passing(Unresolved::new(cause, "check the address and the network, and try again"))
    }

    /// The same, of a request that other settings may give another meaning.
    pub(crate) fn in_doubt(mut self) -> Self {
        let (Self::Lasting(it) | Self::Passing(it)) = &mut self;
        it.is_certain = false;
        self
    }

    /// A server's answer is not what its protocol has.
    pub(crate) fn garbled(what: impl std::fmt::Display) -> Self {
        Self::lasting(format!("the answer cannot be read: {what}"), "check the address")
    }
}

impl From<Failure> for Unresolved {
    fn from(failure: Failure) -> Self {
        let (Failure::Lasting(it) | Failure::Passing(it)) = failure;
        it
    }
}

impl From<PullFailure> for Failure {
    fn from(failure: PullFailure) -> Self {
        let cause = failure.to_string();
        match failure.cause {
            PullCause::Unreachable { .. } | PullCause::Throttled { .. } => Self::passing(cause),
            PullCause::Denied { .. } => {
                Self::lasting(cause, "name a pull secret in the param `secret`")
            }
            PullCause::NotFound { .. } | PullCause::BadReference { .. } => {
                Self::certain(cause, "correct the param `bundle`")
            }
            _ => Self::lasting(cause, failure.remedy()),
        }
    }
}
