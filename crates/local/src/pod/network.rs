//! Telling the user when a pod's network may be why it failed.

use tekrun_model::Metadata;
use tekrun_sandbox::Network;

use super::Blueprint;

/// A step with no way out fails with its own program's words, which do not give the cause.
pub(super) fn explain_failure(pod: &Blueprint, network: &Network) {
    if let Network::Loopback { reason } = network {
        let name = pod.plan.metadata.name();
        let remedy = Network::SHARING_REMEDY;
        pod.context.warn(format!(
            "`{name}` has failed, and had no network but loopback, as {reason}; if it needs one, \
             see `tekrun doctor`, or {remedy}"
        ));
    }
}
