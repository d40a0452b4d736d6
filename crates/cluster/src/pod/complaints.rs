//! What a kubelet means when it says why a container is waiting. It has only words for that.

use tekrun_diagnosis::{Cause, ClusterPull, Platform, PullCause, PullFailure};
use tekrun_image::Reference;
use tekrun_model::kubernetes::{ContainerStateWaiting, Pod};

const DENIED: [&str; 8] = [
    "unauthorized",
    "forbidden",
    "denied",
    "authorization failed",
    "authentication required",
    "authentication is required",
    "no basic auth credentials",
    "insufficient_scope",
];
const NOT_FOUND: [&str; 4] = ["not found", "notfound", "manifest unknown", "name unknown"];
const OTHER_PLATFORM: [&str; 3] =
    ["no match for platform", "no matching manifest", "no image found in"];
const THROTTLED: [&str; 3] = ["qps exceeded", "toomanyrequests", "too many requests"];
const SLOW_NODE: [&str; 4] = [
    "context deadline exceeded",
    "failed to reserve container name",
    "timed out waiting for the condition",
    "cache: timed out",
];

/// Why a container of `image` is waiting, unless that is just its turn.
pub(crate) fn cause(
    waiting: &ContainerStateWaiting,
    image: &str,
    pod: &Pod,
    node: Option<Platform>,
) -> Option<Cause> {
    let words = waiting.message.clone().unwrap_or_default();
    let wanted = node.unwrap_or_else(Platform::host);
    let cause = match waiting.reason.as_deref()? {
        "ContainerCreating" | "PodInitializing" => return None,
        "InvalidImageName" => PullCause::BadReference { reason: words },
        "ErrImageNeverPull" => PullCause::NotCached { wanted, offline: false },
        "ErrImagePull" | "ImagePullBackOff" | "RegistryUnavailable" => {
            match lasting_pull_cause(image, &words) {
                Some(cause) => cause,
                None => {
                    return Some(Cause::Delayed(format!(
                        "the node has yet to pull {image}: {}",
                        gist(&words)
                    )));
                }
            }
        }
        "CreateContainerConfigError" | "CreateContainerError" if !says(&words, &SLOW_NODE) => {
            let remedy = "check the Secrets, ConfigMaps, mounts and user that the container names";
            return Some(Cause::configuration(words, remedy));
        }
        reason => return Some(Cause::NodeSetback(format!("{reason}: {words}"))),
    };
    let spec = pod.spec.as_ref()?;
    let secrets = spec.image_pull_secrets.iter().flatten().map(|it| format!("`{}`", it.name));
    let pull = ClusterPull {
        failure: PullFailure { image: image.to_owned(), cause },
        node: spec.node_name.clone(),
        account: spec.service_account_name.clone().unwrap_or_default(),
        secrets: secrets.collect(),
    };
    Some(pull.into())
}

fn says(words: &str, phrases: &[&str]) -> bool {
    let words = words.to_lowercase();
    phrases.iter().any(|phrase| words.contains(phrase))
}

/// The same whether the kubelet is trying or waiting to try again.
fn gist(words: &str) -> &str {
    words.split_once("ErrImagePull: ").map_or(words, |(_, gist)| gist)
}

fn lasting_pull_cause(image: &str, words: &str) -> Option<PullCause> {
    let reference: Reference = image.parse().ok()?;
    let registry = reference.registry().to_owned();
    // An image may be named `denied`, so all that is quoted or holds a path is left out.
    let unquoted: String = words.split('"').step_by(2).collect();
    let own: Vec<&str> = unquoted.split(' ').filter(|word| !word.contains('/')).collect();
    let (own, reason) = (own.join(" "), gist(words).to_owned());
    Some(match () {
        () if says(&own, &THROTTLED) => return None,
        () if says(&own, &OTHER_PLATFORM) => {
            PullCause::BadImage { reason: "it is not built for the node's platform".to_owned() }
        }
        () if says(&own, &DENIED) => PullCause::Denied { registry, tried: Vec::new() },
        () if says(&own, &NOT_FOUND) => PullCause::NotFound { registry },
        () if says(&own, &["x509"]) => PullCause::UntrustedCertificate { registry, reason },
        () if says(&own, &["no such host"]) => {
            PullCause::BadReference { reason: format!("there is no host {registry}") }
        }
        () => return None,
    })
}
