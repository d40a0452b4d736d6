//! What has become of a pod: of its node, of its place in the queue, and of each container.

use tekrun_diagnosis::{Cause, Loss, Platform};
use tekrun_engine::placement::{self, Node};
use tekrun_model::kubernetes::{ContainerStatus, Pod};

use super::{Explanation, Inquiry, Verdict};
use crate::cluster::{self, NODE};
use crate::fleet::Fleet;
use crate::load::Object;
use crate::workload::{self, Container, Workload};

/// One container of a pod that has failed, with all that is known around it.
pub(super) struct Scene<'a> {
    /// The pod's owners, and then the pod.
    pub(super) line: &'a [Object],
    pub(super) pod: &'a Workload<'a>,
    pub(super) container: &'a Container,
    pub(super) status: &'a ContainerStatus,
    pub(super) node: Option<&'a Node>,
    /// The reason and the message of each warning about the pod, newest first.
    pub(super) warnings: &'a [(String, String)],
}

impl Scene<'_> {
    /// That of its node, or else the only one that the pod selects.
    pub(super) fn platform(&self) -> Option<Platform> {
        let selected = || {
            Some(self.pod.selection.landing(Fleet::Unknown).platforms)
                .filter(|it| it.len() == 1)?
                .pop_first()
        };
        self.node.and_then(Node::platform).or_else(selected)
    }
}

impl Inquiry<'_> {
    pub(super) async fn pod(&self, line: &[Object]) -> Vec<Explanation> {
        let Some((object, pod)) = line.last().and_then(|it| Some((it, it.root().decode::<Pod>()?)))
        else {
            return vec![
                Explanation::new(Verdict::Unknown).seen("it does not have the shape of a pod"),
            ];
        };
        let status = pod.status.clone().unwrap_or_default();
        if status.phase.as_deref() == Some("Succeeded") {
            return Vec::new();
        }
        let node = match object.root().str("spec.nodeName") {
            Some(name) => self.world.get(NODE, None, name).await.ok(),
            None => None,
        };
        let is_removed = self.world.cluster().is_some() && matches!(node, Some(None));
        let node = node.flatten().as_ref().and_then(cluster::node);
        let has_ended = status.phase.as_deref() == Some("Failed");
        let outage =
            node.as_ref().and_then(Node::outage).filter(|_| !has_ended).map(|(loss, _)| loss);
        let loss = outage.or_else(|| placement::disruption(&pod, is_removed && !has_ended));
        // A pod that is deleted in good order has not failed.
        if let Some(loss) = loss.filter(|it| !matches!(it, Loss::PodDeleted { .. })) {
            return vec![lost(&loss, line)];
        }

        let (workloads, warnings) = (workload::of(object), self.world.warnings(object).await);
        let mut found = Vec::new();
        for statuses in [&status.init_container_statuses, &status.container_statuses] {
            // The others only wait for an init container that has failed.
            for status in statuses.iter().flatten().filter(|_| found.is_empty()).collect::<Vec<_>>()
            {
                let container = workloads.first().and_then(|pod| {
                    Some((pod, pod.containers.iter().find(|it| it.name == status.name)?))
                });
                let Some((pod, container)) = container else { continue };
                let scene = Scene {
                    line,
                    pod,
                    container,
                    status,
                    node: node.as_ref(),
                    warnings: &warnings,
                };
                let path =
                    [super::titles(line), vec![format!("container `{}`", status.name)]].concat();
                found.extend(self.container(&scene).await.map(|it| Explanation { path, ..it }));
            }
        }
        if found.is_empty() {
            found.extend(held_up(object, &warnings));
        }
        found
    }

    async fn container(&self, scene: &Scene<'_>) -> Option<Explanation> {
        let state = scene.status.state.as_ref()?;
        let last = scene.status.last_state.as_ref().and_then(|it| it.terminated.as_ref());
        let waiting = state.waiting.as_ref().map(|it| {
            (it.reason.as_deref().unwrap_or_default(), it.message.as_deref().unwrap_or_default())
        });
        match (waiting, &state.terminated) {
            (Some(("ContainerCreating" | "PodInitializing" | "", _)), _) => None,
            (Some((reason, words)), _)
                if reason.contains("Image") || reason == "RegistryUnavailable" =>
            {
                Some(self.pull(scene, reason, words).await)
            }
            (Some(("CreateContainerConfigError" | "CreateContainerError", words)), _) => {
                let remedy = "check the Secrets, ConfigMaps, mounts, user and command \
                    that the container names";
                Some(
                    Explanation::new(Verdict::cause(super::guarded(words), remedy))
                        .seen("this is what the node says"),
                )
            }
            (Some((reason, words)), _) => Some(match last {
                Some(end) => self.exit(scene, end, true).await,
                None => Explanation::new(Verdict::Unknown)
                    .seen(format!("the node says: {reason}: {words}")),
            }),
            (None, Some(end)) if end.exit_code != 0 => Some(self.exit(scene, end, false).await),
            // A container that keeps failing is also seen running, for a moment.
            (None, None) if !scene.status.ready => {
                Some(self.exit(scene, last.filter(|it| it.exit_code != 0)?, true).await)
            }
            (None, _) => None,
        }
    }
}

fn lost(loss: &Loss, line: &[Object]) -> Explanation {
    let remedy = match loss {
        _ if line.iter().any(|it| it.kind() == "TaskRun") => loss.remedy(),
        Loss::NodeUnready { node, .. } => format!(
            "bring {node} back, or delete its Node object so that its pods are made anew elsewhere"
        ),
        Loss::Refused { .. } => loss.remedy(),
        _ => "make the pod again, unless its owner already has".to_owned(),
    };
    Explanation::new(Verdict::cause(loss, remedy))
}

/// A pod in which no container has failed, but which has not come up.
fn held_up(pod: &Object, warnings: &[(String, String)]) -> Option<Explanation> {
    let mut conditions = pod.root().list("status.conditions");
    let unscheduled = conditions
        .clone()
        .find(|it| it.str("type") == Some("PodScheduled") && it.str("status") == Some("False"));
    if let Some(words) = unscheduled.and_then(|it| it.str("message")) {
        let remedy = "compare the pod's requests, selectors, tolerations and claims with the nodes";
        return Some(Explanation::new(Verdict::cause(
            Cause::Unschedulable(words.to_owned()),
            remedy,
        )));
    }
    let phase = pod.root().str("status.phase");
    let is_unready =
        conditions.any(|it| it.str("type") == Some("Ready") && it.str("status") == Some("False"));
    Some(match (phase, warnings.first()) {
        (Some("Running"), _) if !is_unready => return None,
        (Some("Running"), Some((reason, words))) if reason == "Unhealthy" => {
            Explanation::new(Verdict::cause(
                "its containers run, but a probe fails",
                "check the probe against what the program serves",
            ))
            .seen(words)
        }
        (Some("Pending"), Some((reason, words))) if reason != "FailedScheduling" => {
            let cause = Cause::NodeSetback(words.clone());
            Explanation::new(Verdict::cause(&cause, cause.remedy()))
        }
        (None, _) => Explanation::new(Verdict::Unknown)
            .seen("it has no status; `tekrun check` reads manifests"),
        (Some(phase), _) => Explanation::new(Verdict::Unknown)
            .seen(format!("it is {phase} and not ready, and no container has failed")),
    })
}
