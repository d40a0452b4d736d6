//! `image-platform`: a node pulls an image of another platform as readily as its own, and the
//! container then ends with `exec format error`.

use std::collections::BTreeSet;

use tekrun_diagnosis::{Misplacement, Platform};
use tekrun_engine::placement::{ARCHITECTURE, hosts};
use tekrun_image::Digest;

use super::images::Sight;
use super::{Context, Stage};
use crate::finding::Entry;
use crate::fix::Change;
use crate::fleet::Fleet;
use crate::lookups::Image;
use crate::text::image::Parts;
use crate::text::listed;
use crate::workload::{Container, Landing, Maker, Workload};
use crate::{Finding, Place, Rule, Unchecked};

type Platforms = BTreeSet<Platform>;

/// Notes the faults in `sights`, and gives the platforms on which the pod would be started.
pub(super) async fn judge(
    pod: &Workload<'_>,
    sights: &mut [Sight],
    landing: &Landing,
    stage: Stage<'_>,
    context: &Context<'_>,
) -> Platforms {
    let nodes = &landing.platforms;
    // What suits a node and every image so far.
    let (mut left, mut offers, mut has_error) =
        ((!nodes.is_empty()).then(|| nodes.clone()), Vec::new(), false);
    let mut first_to_leave_none = None;
    for (index, (container, sight)) in pod.containers.iter().zip(sights.iter_mut()).enumerate() {
        let Some(image) = sight.image.clone().filter(|it| !it.survey.platforms.is_empty()) else {
            continue;
        };
        let site = Site { container, place: sight.place.clone(), image: &image, context };
        let own = hosts(&image.survey.platforms);
        let (lacking, fits_some) = (nodes - &own, !nodes.is_disjoint(&own));
        let doubt = landing
            .other
            .as_deref()
            .or(pod.is_partial.then_some("what a template or a patch adds"));
        let entry = match doubt {
            _ if nodes.is_empty() => site.pinned_to_child(pod, stage.fleet).await.map(Entry::from),
            _ if lacking.is_empty()
                || (fits_some && (stage.is_placed || pod.maker == Maker::Chart)) =>
            {
                None
            }
            Some(other) if fits_some => Some(site.perhaps_lacking(&lacking, other).into()),
            _ => {
                has_error = true;
                Some(site.lacking(&lacking, fits_some).await.into())
            }
        };
        offers.push((name(&image), image.survey.platforms.clone()));
        let before = left.replace(left.as_ref().map_or_else(|| own.clone(), |left| left & &own));
        match before.filter(|before| !before.is_empty() && before.is_disjoint(&own)) {
            Some(wanted) if !has_error => {
                first_to_leave_none =
                    Some((index, site.unshared(&offers, &wanted, nodes).await, entry))
            }
            _ => sight.note(entry),
        }
    }
    // Where an image lacks a node's platform, that is the fault, and this only its echo.
    if let Some((index, unshared, own)) = first_to_leave_none {
        sights[index].note(if has_error { own } else { Some(unshared.into()) });
    }
    if stage.is_placed {
        left.filter(|_| !nodes.is_empty()).unwrap_or_default()
    } else {
        nodes.clone()
    }
}

/// The same however the image is spelt, so that one fault is shown once.
fn name(image: &Image) -> String {
    image.reference.canonical().to_string()
}

pub(crate) struct Site<'a> {
    pub(crate) container: &'a Container,
    pub(crate) place: Place,
    pub(crate) image: &'a Image,
    pub(crate) context: &'a Context<'a>,
}

impl Site<'_> {
    pub(crate) fn built_for(&self) -> String {
        format!("{} is built for {}", name(self.image), listed(&self.image.survey.platforms))
    }

    pub(crate) async fn lacking(&self, lacking: &Platforms, fits_some: bool) -> Finding {
        let problem =
            format!("{}, and not for the nodes that are {}", self.built_for(), listed(lacking));
        let or_select = format!(", or keep the pod off them with a nodeSelector on {ARCHITECTURE}");
        let remedy = format!(
            "use an image built for {}{}",
            listed(lacking),
            if fits_some { &*or_select } else { "" }
        );
        let finding =
            Finding::error(Rule::ImagePlatform, self.place.clone(), problem).remedy(remedy);
        let lookups = self.context.lookups;
        let index = match lookups
            .index_holding(self.image, |it| hosts(&it.platforms).is_superset(lacking))
            .await
        {
            Some(index) => Some(index),
            // Where tekrun places the pod, or a chart does, one node is enough.
            None if !fits_some && self.container.role != crate::workload::Role::Container => {
                lookups
                    .index_holding(self.image, |it| !hosts(&it.platforms).is_disjoint(lacking))
                    .await
            }
            None => None,
        };
        self.repinned(finding, index)
    }

    fn perhaps_lacking(&self, lacking: &Platforms, other: &str) -> Unchecked {
        let (built_for, lacking) = (self.built_for(), listed(lacking));
        Unchecked::new(
            self.place.clone(),
            format!("{built_for}, and {other} may or may not keep the pod off {lacking}"),
        )
    }

    async fn unshared(
        &self,
        offers: &[(String, Vec<Platform>)],
        wanted: &Platforms,
        nodes: &Platforms,
    ) -> Finding {
        let shares_some = tekrun_engine::placement::shared(offers).is_some_and(|it| !it.is_empty());
        let misplacement = if shares_some {
            Misplacement::NoNode { images: offers.to_vec(), nodes: nodes.iter().cloned().collect() }
        } else {
            Misplacement::NoSharedPlatform(offers.to_vec())
        };
        let finding =
            Finding::error(Rule::ImagePlatform, self.place.clone(), misplacement.to_string())
                .remedy(
                    "use images that share a platform with a node, or run them in different pods",
                );
        let index = self
            .context
            .lookups
            .index_holding(self.image, |it| !hosts(&it.platforms).is_disjoint(wanted));
        self.repinned(finding, index.await)
    }

    /// With no word on the nodes, a tag that offers more than its digest shows what was meant.
    async fn pinned_to_child(&self, pod: &Workload<'_>, fleet: Fleet<'_>) -> Option<Finding> {
        if !matches!(fleet, Fleet::Unknown)
            || pod.selection.selects_architecture()
            || pod.maker == Maker::Chart
        {
            return None;
        }
        let is_one_image = self.image.survey.platforms.len() == 1;
        let index = self.context.lookups.index_under_tag(self.image).await;
        let index = index.filter(|it| is_one_image && it.platforms.len() > 1)?;
        let problem =
            format!("{}, although its tag has {}", self.built_for(), listed(&index.platforms));
        Some(self.repinned(
            Finding::warning(Rule::ImagePlatform, self.place.clone(), problem),
            Some(index.digest.clone()),
        ))
    }

    fn repinned(&self, finding: Finding, index: Option<Digest>) -> Finding {
        let Some(index) = index else { return finding };
        let written = &self.container.image;
        let digest = Parts::of(written.as_str()).digest.unwrap_or_default();
        // A chart's value may hold the hash without its algorithm.
        let hash = digest.start + written.as_str()[digest.clone()].find(':').map_or(0, |at| at + 1)
            ..digest.end;
        let change = (written.spelling(digest).map(|place| Change::Text(place, index.to_string())))
            .or_else(|| {
                written.spelling(hash).map(|place| Change::Text(place, index.hex().to_owned()))
            });
        finding
            .remedy(format!("the digest is one child of an index: pin the index, {index}"))
            .mended_by(change)
    }
}

/// The pod stays Pending.
pub(super) fn selects_no_node(
    pod: &Workload<'_>,
    landing: &Landing,
    fleet: Fleet<'_>,
) -> Option<Entry> {
    let place = landing.exclusion.clone()?;
    let (selected, nodes) =
        (pod.selection.landing(Fleet::Unknown).platforms, listed(fleet.platforms()));
    let problem = match listed(selected) {
        selected if selected.is_empty() => {
            format!("the pod rules out every node, as they are {nodes}")
        }
        selected => format!("the pod selects {selected}, but the nodes are {nodes}"),
    };
    let finding = Finding::warning(Rule::ImagePlatform, place, problem).about(&pod.title);
    Some(finding.remedy("select one of the nodes' architectures, or add such nodes").into())
}
