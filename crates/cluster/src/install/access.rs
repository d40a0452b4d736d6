//! Who may do what. The controller gets each verb that it uses, and no other.

use serde_json::{Value, json};
use tekrun_model::GROUP;

use super::CONVERTED_KINDS;
use super::crds::RESOLUTION_GROUP;
use super::manifests::{INFO, global, local};
use crate::names::{self, APP, NAMESPACE};
use crate::settings::CONFIG_MAPS;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// `resources` and `verbs` are separated by spaces.
fn rule(group: &str, resources: &str, verbs: &str) -> Value {
    let words = |text: &str| json!(Vec::from_iter(text.split(' ')));
    json!({"apiGroups": [group], "resources": words(resources), "verbs": words(verbs)})
}

fn named(mut rule: Value, names: &[&str]) -> Value {
    rule["resourceNames"] = json!(names);
    rule
}

fn binding(kind: &str, role: &str, subject: &Value) -> Value {
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role});
    json!({"roleRef": role, "subjects": [subject]})
}

pub(super) fn of_controller(beside_tekton: bool) -> [Value; 4] {
    let hooks = "mutatingwebhookconfigurations validatingwebhookconfigurations";
    let mut everywhere = vec![
        rule(GROUP, "pipelineruns taskruns customruns", "get list watch create patch"),
        // The finalizers are what `blockOwnerDeletion` asks for.
        rule(
            GROUP,
            "pipelineruns/status taskruns/status pipelineruns/finalizers taskruns/finalizers",
            "update",
        ),
        rule(GROUP, "pipelines tasks stepactions", "get"),
        rule(GROUP, "verificationpolicies", "list"),
        rule(RESOLUTION_GROUP, "resolutionrequests", "get create"),
        rule(RESOLUTION_GROUP, "resolutionrequests/status", "patch"),
        // Their namespace need not exist, so no Role can be put there.
        named(rule("", "configmaps", "get"), &tekrun_resolve::CONFIG_MAPS),
        rule("", "pods", "get list watch create patch delete"),
        rule("", "pods/log secrets serviceaccounts persistentvolumes", "get"),
        rule("", "persistentvolumeclaims", "get create"),
        rule("", "events", "list watch create"),
        rule("", "nodes", "get list watch"),
        rule("", "resourcequotas", "list watch"),
        rule("", "limitranges", "list"),
        named(
            rule("admissionregistration.k8s.io", hooks, "get list watch patch"),
            &[names::WEBHOOKS],
        ),
    ];
    let crds = rule("apiextensions.k8s.io", "customresourcedefinitions", "get list watch patch");
    everywhere.extend((!beside_tekton).then(|| named(crds, &CONVERTED_KINDS)));
    let at_home = [
        named(rule("", "configmaps", "list watch"), &CONFIG_MAPS),
        named(rule("", "secrets", "list watch update"), &[names::CERTIFICATES]),
        named(rule("coordination.k8s.io", "leases", "get list watch update"), &[APP]),
        rule("coordination.k8s.io", "leases", "create"),
    ];
    let account = json!({"kind": "ServiceAccount", "name": APP, "namespace": NAMESPACE});
    [
        global(RBAC, "ClusterRole", APP, json!({"rules": everywhere})),
        global(RBAC, "ClusterRoleBinding", APP, binding("ClusterRole", APP, &account)),
        local(RBAC, "Role", APP, json!({"rules": at_home})),
        local(RBAC, "RoleBinding", APP, binding("Role", APP, &account)),
    ]
}

/// Kubernetes' own roles `view`, `edit` and `admin` come to cover Tekton's kinds.
pub(super) fn of_users() -> [Value; 4] {
    let aggregate = |name: &str, into: &[&str], verbs: &str| {
        let rules =
            [rule(GROUP, "tasks taskruns pipelines pipelineruns customruns stepactions", verbs)];
        let mut role = global(RBAC, "ClusterRole", name, json!({"rules": rules}));
        for target in into {
            role["metadata"]["labels"]
                [format!("rbac.authorization.k8s.io/aggregate-to-{target}")] = "true".into();
        }
        role
    };
    let everyone = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": "system:authenticated"});
    let info = "tekrun-info";
    [
        aggregate("tekrun-view", &["view"], "get list watch"),
        aggregate(
            "tekrun-edit",
            &["edit", "admin"],
            "get list watch create update patch delete deletecollection",
        ),
        local(
            RBAC,
            "Role",
            info,
            json!({"rules": [named(rule("", "configmaps", "get"), &[INFO])]}),
        ),
        local(RBAC, "RoleBinding", info, binding("Role", info, &everyone)),
    ]
}
