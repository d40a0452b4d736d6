//! Whether the API server would see a change in a Job's pod template.

use serde_json::{Map, Value};
use tekrun_model::kubernetes::Quantity;
use tekrun_model::magnitude;

use crate::load::Object;

/// What the API server fills in, so that writing it out changes nothing.
const DEFAULTS: [(&str, &str); 10] = [
    ("dnsPolicy", "\"ClusterFirst\""),
    ("schedulerName", "\"default-scheduler\""),
    ("terminationGracePeriodSeconds", "30"),
    ("terminationMessagePath", "\"/dev/termination-log\""),
    ("terminationMessagePolicy", "\"File\""),
    ("protocol", "\"TCP\""),
    ("defaultMode", "420"),
    ("readOnly", "false"),
    ("hostNetwork", "false"),
    ("apiVersion", "\"v1\""),
];

/// What it never fills in, so that a live Job which has one was given it.
const NEVER_DEFAULTED: [&str; 14] = [
    "affinity",
    "args",
    "command",
    "env",
    "envFrom",
    "imagePullSecrets",
    "initContainers",
    "limits",
    "nodeSelector",
    "requests",
    "serviceAccountName",
    "tolerations",
    "volumeMounts",
    "workingDir",
];

/// A template without what makes no difference.
pub(crate) fn of(job: &Object) -> Value {
    job.root().at("spec.template").map_or(Value::Null, |it| essence("", it.node.into()))
}

fn essence(key: &str, value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(|item| essence(key, item)).collect(),
        Value::Object(entries) if matches!(key, "labels" | "annotations" | "nodeSelector") => {
            entries.into()
        }
        Value::Object(entries) if matches!(key, "limits" | "requests") => {
            let amount = |value: Value| {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                magnitude(&Quantity(text)).map_or(value, |it| format!("{it:.12e}").into())
            };
            entries.into_iter().map(|(name, value)| (name, amount(value))).collect()
        }
        Value::Object(mut entries) => {
            if entries.get("imagePullPolicy").and_then(Value::as_str) == default_policy(&entries) {
                entries.remove("imagePullPolicy");
            }
            let essences = entries.into_iter().map(|(key, value)| (essence(&key, value), key));
            essences
                .filter(|(value, key)| !is_default(key, value))
                .map(|(value, key)| (key, value))
                .collect()
        }
        scalar => scalar,
    }
}

fn default_policy(container: &Map<String, Value>) -> Option<&'static str> {
    let reference: tekrun_image::Reference = container.get("image")?.as_str()?.parse().ok()?;
    Some(if reference.tag() == Some("latest") { "Always" } else { "IfNotPresent" })
}

fn is_default(key: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty() && key != "emptyDir",
        Value::String(text) if text.is_empty() => true,
        _ => DEFAULTS
            .iter()
            .any(|(name, default)| *name == key && default.parse().ok().as_ref() == Some(value)),
    }
}

/// Whether a live template could have come from the written one. A cluster adds more than is listed
/// here, so only what it never adds counts as removed.
pub(super) fn grew_from(live: &Value, written: &Value) -> bool {
    match (live, written) {
        (Value::Object(live), Value::Object(written)) => {
            written.iter().all(|(key, value)| live.get(key).is_some_and(|it| grew_from(it, value)))
                && NEVER_DEFAULTED
                    .iter()
                    .all(|key| !live.contains_key(*key) || written.contains_key(*key))
        }
        (Value::Array(live), Value::Array(written)) => {
            live.len() == written.len()
                && live.iter().zip(written).all(|(live, it)| grew_from(live, it))
        }
        _ => live == written,
    }
}
