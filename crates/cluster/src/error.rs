//! What keeps tekrun from working with a cluster.

use std::error::Error as _;
use std::{io, iter};

use tekrun_model::Kind;

/// Each message is whole, with its deepest cause in it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no kubeconfig, or no such context in it.
    #[error("there is no cluster to use: {0}")]
    NoCluster(String),
    /// The API server refuses, or cannot be reached.
    #[error("{}", explain(.0))]
    Api(#[from] kube::Error),
    /// Something has not come about in the time that it had.
    #[error("{0}")]
    Late(String),
    /// The cluster holds something that is in the way.
    #[error("{0}")]
    InTheWay(String),
    /// A pod has been deleted.
    #[error("the pod {0} is gone, and its logs with it")]
    PodGone(String),
    /// A run does not have the shape of its kind.
    #[error("tekrun cannot read the {kind} `{name}`: {cause}")]
    Unreadable {
        /// Its kind.
        kind: Kind,
        /// Its name.
        name: String,
        /// What does not fit.
        cause: String,
    },
    /// A port cannot be served.
    #[error("cannot serve the port {0}: {1}")]
    Port(u16, io::Error),
    /// The webhooks' certificate cannot be made or used.
    #[error("the webhooks' certificate is unusable: {0}")]
    Certificate(String),
}

fn explain(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return status.message.trim().to_owned();
    }
    if let kube::Error::SerdeError(cause) = error {
        return format!("an object in the cluster cannot be read: {cause}");
    }
    let deepest = iter::successors(error.source(), |cause| (*cause).source()).last();
    format!("the cluster cannot be reached: {}", deepest.unwrap_or(error))
}

/// What an answer of the API server's means for the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The object has changed since it was read.
    Stale,
    /// One of that name exists.
    Exists,
    /// It, or its kind, does not.
    Absent,
    /// A quota has no room for it at present.
    Quota,
    /// It is more than a cluster stores.
    TooLarge,
    /// It would be refused again.
    Refused,
    /// It may work next time.
    Passing,
}

impl Error {
    pub(crate) fn fault(&self) -> Fault {
        let Self::Api(kube::Error::Api(status)) = self else { return Fault::Passing };
        let says = |words: &[&str]| words.iter().any(|it| status.message.contains(it));
        match status.code {
            409 if status.is_already_exists() => Fault::Exists,
            409 => Fault::Stale,
            404 => Fault::Absent,
            403 if says(&["exceeded quota", "insufficient quota"]) => Fault::Quota,
            // A new namespace gets these a moment after it is made.
            403 if says(&["status unknown for quota", "serviceaccount \"default\" not found"]) => {
                Fault::Passing
            }
            413 => Fault::TooLarge,
            500 if says(&["request is too large", "message larger than max"]) => Fault::TooLarge,
            400 | 403 | 422 => Fault::Refused,
            _ => Fault::Passing,
        }
    }

    /// Whether someone else has set what was to be written.
    pub fn is_conflict(&self) -> bool {
        self.fault() == Fault::Stale
    }

    /// Whether the cluster has judged what it was given, and found it wrong.
    pub fn is_refusal(&self) -> bool {
        matches!(self.fault(), Fault::Refused | Fault::Exists | Fault::TooLarge | Fault::Quota)
    }
}
