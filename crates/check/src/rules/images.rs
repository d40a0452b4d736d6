//! Reads each image of a pod, and lets the first rule that applies speak.

use futures_util::future::join_all;
use tekrun_diagnosis::{PullCause, PullFailure};
use tekrun_image::Reference;

use super::{Context, Stage, image_entrypoint, image_missing, image_platform, pull_secret};
use crate::finding::Entry;
use crate::lookups::{Asker, Image};
use crate::text::{UNKNOWN, holds_variable, image, may_be_secret};
use crate::workload::{Container, Maker, Workload};
use crate::{Place, Unchecked};

/// What is known of one container's image.
#[derive(Clone)]
pub(crate) struct Sight {
    /// Where the image is named.
    pub(crate) place: Place,
    pub(crate) image: Option<Image>,
    pub(crate) entry: Option<Entry>,
}

impl Sight {
    /// A finding stays. What is unchecked gives way to a finding.
    pub(crate) fn note(&mut self, entry: Option<Entry>) {
        match (&self.entry, &entry) {
            (None, _) | (Some(Entry::Unchecked(_)), Some(Entry::Finding(_))) => self.entry = entry,
            _ => {}
        }
    }

    fn has_finding(&self) -> bool {
        matches!(self.entry, Some(Entry::Finding(_)))
    }
}

/// A sight for each container, and what there is to say of the pod as a whole.
pub(crate) async fn judge(
    pod: &Workload<'_>,
    stage: Stage<'_>,
    context: &Context<'_>,
) -> (Vec<Sight>, Option<Entry>) {
    let mut sights = join_all(pod.containers.iter().map(|it| sight(pod, it, stage, context))).await;
    let landing = pod.selection.landing(stage.fleet);
    let platforms = image_platform::judge(pod, &mut sights, &landing, stage, context).await;
    for (container, sight) in pod.containers.iter().zip(&mut sights) {
        if let Some(image) =
            sight.image.as_ref().filter(|_| !sight.has_finding() && landing.exclusion.is_none())
        {
            let site = image_entrypoint::Site { pod, container, place: &sight.place, image };
            let entry =
                image_entrypoint::judge(&site, &platforms, landing.other.as_deref(), context).await;
            sight.note(entry);
        }
        sight.entry = sight.entry.take().map(|entry| match entry {
            Entry::Finding(finding) => finding.about(pod.subject(container)).into(),
            Entry::Unchecked(gap) => gap.about(pod.subject(container)).into(),
        });
    }
    (sights, image_platform::selects_no_node(pod, &landing, stage.fleet))
}

/// Reads an image with whatever can, and judges whether the pod could.
pub(crate) async fn sight(
    pod: &Workload<'_>,
    container: &Container,
    stage: Stage<'_>,
    context: &Context<'_>,
) -> Sight {
    let mut sight = Sight { place: image::place(&container.image), image: None, entry: None };
    let reference = match reference_of(container) {
        Ok(reference) => reference,
        Err(reason) => {
            return Sight {
                entry: Some(Unchecked::new(sight.place.clone(), reason).into()),
                ..sight
            };
        }
    };
    let lookups = context.lookups;
    let mut outcome = lookups.image(&reference, &Asker::default()).await;
    if matches!(outcome, Err(PullCause::Denied { .. })) {
        let mut login = None;
        if pod.maker != Maker::Chart {
            let trial = pull_secret::Trial::make(pod, &reference, stage, context).await;
            sight.entry = trial.verdict(&sight.place);
            login = trial.working_login();
        }
        outcome = lookups.image(&reference, login.as_ref().unwrap_or(&lookups.user)).await;
    }
    match outcome {
        Ok(image) => sight.image = Some(image),
        Err(cause) => {
            let failure = PullFailure { image: reference.canonical().to_string(), cause };
            let missing = image_missing::judge(&failure, &sight.place).map(Entry::from);
            sight
                .note(missing.or_else(|| {
                    Some(Unchecked::new(sight.place.clone(), unread(&failure)).into())
                }));
        }
    }
    sight
}

/// Fails with the reason why there is nothing to look up.
fn reference_of(container: &Container) -> Result<Reference, String> {
    let text = container.image.as_str();
    if text.contains(UNKNOWN) {
        return Err("its image holds a template's variable".to_owned());
    }
    let shown = if may_be_secret(text) { "its image".to_owned() } else { format!("`{text}`") };
    if holds_variable(text) {
        return Err(format!("{shown} holds a variable with no value"));
    }
    if container.is_never_pulled {
        return Err(
            "its imagePullPolicy is Never, so the image is whatever the node has".to_owned()
        );
    }
    // Such a name is as a rule a stand-in, which some tool replaces.
    text.parse().map_err(|_| format!("{shown} is not an image reference"))
}

/// Why an image, or a part of it, could not be read.
pub(super) fn unread(failure: &PullFailure) -> String {
    match &failure.cause {
        PullCause::NotCached { .. } => {
            "the image is not cached, and this check is offline".to_owned()
        }
        PullCause::Denied { registry, .. } => {
            format!("{registry} shows the image to no login that is at hand")
        }
        PullCause::Unreachable { registry, reason, .. } => {
            format!("{registry} does not answer: {reason}")
        }
        _ => failure.to_string(),
    }
}
