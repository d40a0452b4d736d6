//! When the API server calls the webhooks.

use serde_json::{Value, json};
use tekrun_engine::labels::PLACEMENT;
use tekrun_model::GROUP;

use super::manifests::global;
use crate::names::{self, APP, NAMESPACE};
use crate::settings::CONFIG_MAPS;
use crate::webhook;

/// The controller adds whom to trust.
pub(super) fn client_config(path: &str) -> Value {
    json!({"service": {"name": APP, "namespace": NAMESPACE, "path": path, "port": 443}})
}

fn hook(path: &str, mut rest: Value) -> Value {
    rest["name"] = format!("{}.{}", path.trim_start_matches('/'), names::WEBHOOKS).into();
    rest["clientConfig"] = client_config(path);
    (rest["admissionReviewVersions"], rest["sideEffects"]) = (json!(["v1"]), "None".into());
    rest
}

/// What it makes has its defaults and its placement already.
fn not_from_the_controller() -> Value {
    let expression =
        format!("request.userInfo.username != 'system:serviceaccount:{NAMESPACE}:{APP}'");
    json!({"name": "not-from-the-controller", "expression": expression})
}

/// So labels, finalizers and deletions need no webhook, and runs go on while it is down.
fn for_tekton(path: &str) -> Value {
    let changes_spec = "request.operation == 'CREATE' || !has(object.spec) || !has(oldObject.spec) \
        || object.spec != oldObject.spec";
    hook(
        path,
        json!({
            "failurePolicy": "Fail",
            "rules": [{
                "apiGroups": [GROUP], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"],
                "resources": ["tasks", "pipelines", "stepactions", "taskruns", "pipelineruns", "customruns"],
            }],
            "matchConditions": [
                {"name": "spec-changes", "expression": changes_spec},
                not_from_the_controller(),
            ],
        }),
    )
}

pub(super) fn all(beside_tekton: bool) -> [Value; 2] {
    let core = |resource: &str, operations: &[&str]| json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": [resource], "operations": operations}]);
    // These two only help, so a cluster must not depend on them.
    let place = hook(
        webhook::PLACE,
        json!({
            "failurePolicy": "Ignore",
            "reinvocationPolicy": "IfNeeded",
            "timeoutSeconds": webhook::PLACE_SECONDS,
            "rules": core("pods", &["CREATE"]),
            "namespaceSelector": {"matchLabels": {PLACEMENT: "enabled"}},
            "matchConditions": [not_from_the_controller()],
        }),
    );
    let own = if beside_tekton { &[APP][..] } else { &CONFIG_MAPS };
    let settings = hook(
        webhook::SETTINGS,
        json!({
            "failurePolicy": "Ignore",
            "timeoutSeconds": 3,
            "rules": core("configmaps", &["CREATE", "UPDATE"]),
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": NAMESPACE}},
            "matchConditions": [{"name": "settings", "expression": format!("request.name in {}", json!(own))}],
        }),
    );
    [("Mutating", place, webhook::DEFAULT), ("Validating", settings, webhook::VALIDATE)].map(
        |(kind, own, path)| {
            let hooks =
                Vec::from_iter((!beside_tekton).then(|| for_tekton(path)).into_iter().chain([own]));
            let kind = format!("{kind}WebhookConfiguration");
            global(
                "admissionregistration.k8s.io/v1",
                &kind,
                names::WEBHOOKS,
                json!({"webhooks": hooks}),
            )
        },
    )
}
