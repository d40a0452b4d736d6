//! What a kubelet means when it says why it cannot pull an image. It has only words for that.

use tekrun_diagnosis::PullCause;

use crate::Reference;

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

/// The part that is the same whether the kubelet is trying or waiting to try again.
pub fn gist(words: &str) -> &str {
    words.split_once("ErrImagePull: ").map_or(words, |(_, gist)| gist)
}

/// The cause, unless it is unknown or may pass by itself.
pub fn lasting_cause(image: &str, words: &str) -> Option<PullCause> {
    let reference: Reference = image.parse().ok()?;
    let registry = reference.registry().to_owned();
    // An image may be named `denied`, so all that is quoted or holds a path is left out.
    let unquoted: String = words.split('"').step_by(2).collect();
    let own: Vec<&str> = unquoted.split(' ').filter(|word| !word.contains('/')).collect();
    let (own, reason) = (own.join(" ").to_lowercase(), gist(words).to_owned());
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| own.contains(phrase));
    Some(match () {
        () if says(&THROTTLED) => return None,
        () if says(&OTHER_PLATFORM) => {
            PullCause::BadImage { reason: "it is not built for the node's platform".to_owned() }
        }
        () if says(&DENIED) => PullCause::Denied { registry, tried: Vec::new() },
        () if says(&NOT_FOUND) => PullCause::NotFound { registry },
        () if says(&["x509"]) => PullCause::UntrustedCertificate { registry, reason },
        () if says(&["no such host"]) => {
            PullCause::BadReference { reason: format!("there is no host {registry}") }
        }
        () => return None,
    })
}
