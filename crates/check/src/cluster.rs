//! What a check needs of a cluster. It only reads.

use std::collections::HashSet;

use futures_util::future::{LocalBoxFuture, try_join_all};
use serde_json::Value;
use tekrun_engine::labels::PLACEMENT;
use tekrun_engine::placement::Node;
use tekrun_model::kubernetes::is_dns_subdomain;

use crate::Error;
use crate::config::Engine;
use crate::load::Object;
use crate::workload::tekton::{Defaults, defaults};

/// An `apiVersion` and a kind.
pub type Kind = (&'static str, &'static str);

pub(crate) const POD: Kind = ("v1", "Pod");
pub(crate) const NODE: Kind = ("v1", "Node");
pub(crate) const SECRET: Kind = ("v1", "Secret");
pub(crate) const ACCOUNT: Kind = ("v1", "ServiceAccount");
pub(crate) const JOB: Kind = ("batch/v1", "Job");
const DEPLOYMENT: Kind = ("apps/v1", "Deployment");

/// The kinds that lead to pods, each with the kinds of the objects that it owns.
pub(crate) const FAMILIES: [(Kind, &[&str]); 15] = [
    (POD, &[]),
    (("apps/v1", "ReplicaSet"), &["Pod"]),
    (DEPLOYMENT, &["ReplicaSet"]),
    (("apps/v1", "StatefulSet"), &["Pod"]),
    (("apps/v1", "DaemonSet"), &["Pod"]),
    (JOB, &["Pod"]),
    (("batch/v1", "CronJob"), &["Job"]),
    (("tekton.dev/v1", "TaskRun"), &["Pod"]),
    (("tekton.dev/v1", "PipelineRun"), &["TaskRun", "PipelineRun"]),
    (("serving.knative.dev/v1", "Revision"), &["Deployment"]),
    (("serving.knative.dev/v1", "Configuration"), &["Revision"]),
    (("serving.knative.dev/v1", "Service"), &["Configuration"]),
    (("apps.openliberty.io/v1", "OpenLibertyApplication"), APPLICATION),
    (("liberty.websphere.ibm.com/v1", "WebSphereLibertyApplication"), APPLICATION),
    (("rc.app.stacks/v1", "RuntimeComponent"), APPLICATION),
];
const APPLICATION: &[&str] = &["Deployment", "StatefulSet", "Service"];

const DEFINITIONS: [Kind; 3] = [
    ("tekton.dev/v1", "Task"),
    ("tekton.dev/v1", "Pipeline"),
    ("tekton.dev/v1beta1", "StepAction"),
];

/// A cluster that can be read. Each failure is given in words that a user can act on.
pub trait Cluster {
    /// The namespace of everything that names none.
    fn namespace(&self) -> &str;

    /// The objects of a kind, in one namespace or in all, that match a field selector. A kind that
    /// the cluster does not have has none.
    fn objects<'a>(
        &'a self,
        kind: Kind,
        namespace: Option<&'a str>,
        fields: &'a str,
    ) -> LocalBoxFuture<'a, Result<Vec<Value>, String>>;

    /// The end of what a container printed, in its latest run or in the one before.
    fn last_lines<'a>(
        &'a self,
        namespace: &'a str,
        pod: &'a str,
        container: &'a str,
        previous: bool,
    ) -> LocalBoxFuture<'a, Result<String, String>>;
}

impl dyn Cluster + '_ {
    pub(crate) async fn list(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        fields: &str,
    ) -> Result<Vec<Object>, String> {
        if namespace.is_some_and(|it| !is_dns_subdomain(it)) {
            return Ok(Vec::new());
        }
        Ok(self.objects(kind, namespace, fields).await?.iter().filter_map(Object::live).collect())
    }

    pub(crate) async fn get(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Object>, String> {
        if !is_dns_subdomain(name) {
            return Ok(None);
        }
        Ok(self.list(kind, namespace, &format!("metadata.name={name}")).await?.pop())
    }

    /// What runs, or is set to. What another of these objects owns is checked as a part of that.
    pub(crate) async fn workloads(&self, namespace: Option<&str>) -> Result<Vec<Object>, Error> {
        let kinds = FAMILIES.iter().map(|(kind, _)| *kind).chain(DEFINITIONS);
        let lists = try_join_all(kinds.map(|kind| self.list(kind, namespace, ""))).await;
        let lists = lists.map_err(|why| {
            Error::Unavailable(format!("{why}; `-n` limits the check to one namespace"))
        })?;
        let mut all: Vec<Object> = lists.into_iter().flatten().collect();
        let uids: HashSet<String> =
            all.iter().filter_map(|it| Some(it.root().str("metadata.uid")?.to_owned())).collect();
        all.retain(|object| {
            let mut owners =
                object.root().list("metadata.ownerReferences").filter_map(|it| it.str("uid"));
            !owners.any(|uid| uids.contains(uid)) && !has_ended(object)
        });
        Ok(all)
    }
}

fn has_ended(object: &Object) -> bool {
    let root = object.root();
    let has_failed = |it: crate::load::Field<'_>| {
        it.str("type") == Some("Failed") && it.str("status") == Some("True")
    };
    matches!(root.str("status.phase"), Some("Succeeded" | "Failed"))
        || root.str("status.completionTime").is_some()
        || root.list("status.conditions").any(has_failed)
}

/// How a cluster places pods.
pub(crate) struct Setup {
    /// They are not read if a flag says what they are.
    pub(crate) nodes: Vec<Node>,
    /// There is none if neither controller is found.
    pub(crate) engine: Option<Engine>,
    /// Tekton's `config-defaults`.
    pub(crate) defaults: Option<Object>,
    /// The namespaces in which tekrun places every pod.
    pub(crate) placed: HashSet<String>,
}

impl Setup {
    pub(crate) async fn read(cluster: &dyn Cluster, needs_nodes: bool) -> Result<Self, Error> {
        let mut nodes = Vec::new();
        if needs_nodes {
            let listed = cluster.list(NODE, None, "").await;
            let listed = listed.map_err(|why| {
                Error::Unavailable(format!("{why}; `--nodes` can say what the nodes are"))
            })?;
            nodes.extend(listed.iter().filter_map(node));
        }
        // A user who may not see these still gets a check, by the config file.
        let runs = async |name| {
            let found = cluster.list(DEPLOYMENT, None, &format!("metadata.name={name}")).await;
            let is_scaled_up = |it: &Object| {
                it.root().at("spec.replicas").and_then(|it| it.scalar()).as_deref() != Some("0")
            };
            found.is_ok_and(|all| all.iter().any(is_scaled_up))
        };
        let (has_tekton, has_tekrun) =
            (runs("tekton-pipelines-controller").await, runs("tekrun").await);
        let namespaces = cluster.list(("v1", "Namespace"), None, "").await.unwrap_or_default();
        let is_placed = |it: &&Object| {
            has_tekrun && it.label(PLACEMENT).is_some_and(|it| it.node.as_str() == Some("enabled"))
        };
        let fields = format!("metadata.name={}", defaults::NAME);
        let configs = cluster.list(("v1", "ConfigMap"), None, &fields).await.unwrap_or_default();
        Ok(Self {
            nodes,
            defaults: configs.into_iter().find(|it| Defaults::of(it).is_some()),
            engine: has_tekton.then_some(Engine::Tekton).or(has_tekrun.then_some(Engine::Tekrun)),
            placed: namespaces.iter().filter(is_placed).map(|it| it.name().to_owned()).collect(),
        })
    }
}

/// A saved Node may have lost its labels, and still say what it is.
pub(crate) fn node(object: &Object) -> Option<Node> {
    use tekrun_engine::placement::{ARCHITECTURE, OS};
    let mut node = Node::from(object.root().decode::<tekrun_model::kubernetes::Node>()?);
    for (label, field) in [(ARCHITECTURE, "architecture"), (OS, "operatingSystem")] {
        let reported = object.root().at("status.nodeInfo").and_then(|it| it.str(field));
        if let Some(reported) = reported {
            node.labels.entry(label.to_owned()).or_insert_with(|| reported.to_owned());
        }
    }
    Some(node)
}
