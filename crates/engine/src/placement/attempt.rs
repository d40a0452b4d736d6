//! The nodes that one attempt's pod may go to.

use std::collections::BTreeSet;

use tekrun_diagnosis::{Misplacement, Offer, Platform};
use tekrun_model::TaskRun;
use tekrun_model::kubernetes::{
    LabelSelector, NodeSelector, NodeSelectorTerm, ObjectMeta, PodAffinityTerm, PodSpec,
};

use super::platforms::{require, require_one_of, requirement};
use super::{Node, confine, is_disabled, sharing};
use crate::task::retry;
use crate::{Settings, labels, names};

/// A claim that a pod mounts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    /// Its name.
    pub name: String,
    /// Its access modes.
    pub access_modes: Vec<String>,
    /// The nodes that can mount its volume, if it has one and not all can.
    pub nodes: Option<NodeSelector>,
}

impl Claim {
    pub(super) fn reaches(&self, node: &Node) -> bool {
        self.nodes.as_ref().is_none_or(|selector| node.matches(selector))
    }

    fn is_for_one_node(&self) -> bool {
        let has = |mode: &str| self.access_modes.iter().any(|it| it == mode);
        has("ReadWriteOnce") && !has("ReadWriteMany")
    }
}

/// What a driver has found out about a pod and its cluster.
pub struct Surroundings<'a> {
    /// Each image that could be read.
    pub images: &'a [Offer],
    /// Each claim that exists.
    pub claims: &'a [Claim],
    /// Every node.
    pub nodes: &'a [Node],
    /// The operator's settings.
    pub settings: &'a Settings,
}

/// Writes where an attempt may run into its pod, and gives the platforms, if they are limited.
pub fn place(
    run: &TaskRun,
    metadata: &mut ObjectMeta,
    pod: &mut PodSpec,
    around: &Surroundings<'_>,
) -> Result<Option<Vec<Platform>>, Misplacement> {
    let Surroundings { images, claims, nodes, settings } = *around;
    let groups = sharing::handed_to(&run.metadata);
    let chosen = claims.iter().find_map(|claim| groups.get(&claim.name)?.architecture.as_ref());
    let chosen = chosen.map(|architecture| vec![Platform::new("linux", architecture, None)]);
    let (mut platforms, mut is_apart) = (None, false);
    if !is_disabled(&run.metadata) {
        platforms = confine(pod, images, nodes, &settings.extra_platforms)?;
        if let Some(chosen) = chosen {
            is_apart = !nodes.iter().any(|node| node.admits(pod) && node.is_one_of(&chosen));
            if !is_apart {
                require_one_of(pod, &chosen);
                platforms = Some(chosen);
            }
        }
    }
    avoid(&retry::lost_nodes(&run.status), pod, claims, nodes)?;

    let exclusive = claims.iter().filter(|claim| claim.is_for_one_node());
    let group = exclusive.map(|it| groups.get(&it.name).map_or(&it.name, |it| &it.group)).min();
    if let Some(group) = group.filter(|_| settings.features.coschedule) {
        // Pods that no node could hold together must not wait for each other.
        let apart = platforms.iter().flatten().filter(|_| is_apart);
        let suffix: String = apart.map(|it| format!(".{}", it.architecture)).collect();
        gather(&names::child(group, &suffix), metadata, pod);
    }
    Ok(platforms)
}

/// Stays away from the nodes that lost earlier attempts, unless there is nowhere else to go.
fn avoid(
    lost: &BTreeSet<&str>,
    pod: &mut PodSpec,
    claims: &[Claim],
    nodes: &[Node],
) -> Result<(), Misplacement> {
    let Some(first) = lost.first() else { return Ok(()) };
    let is_lost = |node: &Node| lost.contains(&*node.name);
    let usable = |node: &&Node| node.admits(pod) && claims.iter().all(|claim| claim.reaches(node));
    if nodes.iter().filter(usable).any(|node| !is_lost(node) && node.unready_since.is_none()) {
        // A field's requirement takes one value.
        let not = |node: &&str| requirement("metadata.name", "NotIn", vec![(*node).to_owned()]);
        let match_fields = Some(lost.iter().map(not).collect());
        require(pod, &[NodeSelectorTerm { match_expressions: None, match_fields }]);
        return Ok(());
    }
    let is_stranded = |claim: &&Claim| {
        let mut holders = nodes.iter().filter(|node| claim.reaches(node));
        claim.nodes.is_some() && holders.all(|node| is_lost(node) && node.unready_since.is_some())
    };
    claims.iter().find(is_stranded).map_or(Ok(()), |claim| {
        let holder = nodes.iter().find(|node| claim.reaches(node)).map(|node| &*node.name);
        let node = holder.unwrap_or(first).to_owned();
        Err(Misplacement::VolumeOnLostNode { claim: claim.name.clone(), node })
    })
}

/// The scheduler lets the first pod with such an affinity go anywhere, and the others follow it.
fn gather(group: &str, metadata: &mut ObjectMeta, pod: &mut PodSpec) {
    labels::set(&mut metadata.labels, labels::CLAIM_GROUP, group);
    let match_labels = Some([(labels::CLAIM_GROUP.to_owned(), group.to_owned())].into());
    let affinity = pod.affinity.get_or_insert_default().pod_affinity.get_or_insert_default();
    let required = &mut affinity.required_during_scheduling_ignored_during_execution;
    required.get_or_insert_default().push(PodAffinityTerm {
        label_selector: Some(LabelSelector { match_labels, match_expressions: None }),
        topology_key: "kubernetes.io/hostname".to_owned(),
        ..PodAffinityTerm::default()
    });
}
