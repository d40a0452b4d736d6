//! An image that a node, or Knative, cannot pull.

use tekrun_diagnosis::{PullCause, PullFailure};
use tekrun_engine::placement::hosts;
use tekrun_image::{Reference, complaint};

use super::pod::Scene;
use super::{Explanation, Inquiry, Verdict};
use crate::cluster::SECRET;
use crate::credentials::{Lookup, Secret};
use crate::finding::Entry;
use crate::fleet::Fleet;
use crate::load::Object;
use crate::lookups::Asker;
use crate::rules::pull_secret::{Standing, best, try_each};
use crate::rules::{Stage, image_platform, images};
use crate::text::{listed, quoted};
use crate::workload::{self, Container, Maker, Workload};
use crate::{Finding, Rule};

pub(super) const AS_ANY_POD: Stage<'static> =
    Stage { fleet: Fleet::Unknown, is_placed: false, merges_secrets: false };

pub(super) fn verdict(finding: &Finding) -> Verdict {
    Verdict::cause(&finding.problem, &finding.remedy)
}

impl Inquiry<'_> {
    pub(super) async fn pull(&self, scene: &Scene<'_>, reason: &str, words: &str) -> Explanation {
        let image = scene.container.image.as_str();
        // Older kubelets say only that they are backing off, and leave the cause to an event.
        let events =
            scene.warnings.iter().map(|(_, words)| &**words).filter(|it| it.contains(image));
        let mut said = [words]
            .into_iter()
            .chain(events)
            .filter_map(|it| Some((complaint::lasting_cause(image, it)?, it)));
        let (cause, words) =
            said.next().map_or((None, words), |(cause, words)| (Some(cause), words));
        let sight = images::sight(scene.pod, scene.container, AS_ANY_POD, &self.context).await;
        let is_denied = matches!(cause, Some(PullCause::Denied { .. }));
        let cause = match cause {
            None if sight.entry.is_some() => self.denial(image).await,
            said => said,
        };

        let verdict = match (&sight.entry, cause) {
            _ if reason == "InvalidImageName" => Verdict::cause(
                "its image is not a valid reference",
                "write it as [REGISTRY/]NAME[:TAG][@sha256:DIGEST]",
            ),
            _ if reason == "ErrImageNeverPull" => Verdict::cause(
                format!("its node lacks {image}, and its imagePullPolicy is Never"),
                "load the image on the node, or change the policy",
            ),
            (Some(Entry::Finding(finding)), _)
                if finding.rule == Rule::ImageMissing && !is_denied =>
            {
                verdict(finding)
            }
            (_, Some(PullCause::Denied { .. }))
                if let Some(verdict) =
                    self.missing_link(scene.line, scene.pod, scene.container).await =>
            {
                verdict
            }
            (_, Some(PullCause::Denied { registry, .. })) => Verdict::cause(
                format!(
                    "{registry} denies the node access to {image}, with {}",
                    secrets_of(scene.pod)
                ),
                format!(
                    "check the image's name, then put a working pull secret for {registry} \
                     in imagePullSecrets"
                ),
            ),
            (_, None | Some(PullCause::BadImage { .. }))
                if let Some(verdict) = self.other_platform(scene, &sight).await =>
            {
                verdict
            }
            (_, Some(PullCause::BadImage { .. })) if let Some(read) = &sight.image => {
                Verdict::cause(
                    format!(
                        "{image} is built for {}, and its node is none of those",
                        listed(&read.survey.platforms)
                    ),
                    "use an image built for the node, or keep the pod off it with a nodeSelector",
                )
            }
            (_, Some(cause)) => {
                let failure = PullFailure { image: image.to_owned(), cause };
                Verdict::cause(&failure, failure.remedy())
            }
            (_, None) => Verdict::Unknown,
        };
        Explanation::new(verdict)
            .seen(format!("the node says: {reason}: {}", complaint::gist(words)))
    }

    /// The image is not built for the pod's node.
    pub(super) async fn other_platform(
        &self,
        scene: &Scene<'_>,
        sight: &images::Sight,
    ) -> Option<Verdict> {
        let image = sight.image.as_ref().filter(|it| !it.survey.platforms.is_empty())?;
        let platform =
            scene.platform().filter(|it| !hosts(&image.survey.platforms).contains(it))?;
        let node = scene.pod.object.root().str("spec.nodeName").unwrap_or_default();
        let site = image_platform::Site {
            container: scene.container,
            place: sight.place.clone(),
            image,
            context: &self.context,
        };
        let remedy = site.lacking(&[platform.clone()].into(), true).await.remedy;
        Some(Verdict::cause(
            format!("{}, but its node {node} is {platform}", site.built_for()),
            remedy,
        ))
    }

    /// What the rules say of the images of an object that has made no pod, or of its owners'.
    pub(super) async fn foreseen(&self, line: &[Object]) -> Option<Verdict> {
        let pods = line.iter().rev().map(workload::of).find(|pods| !pods.is_empty())?;
        for (pod, container) in
            pods.iter().flat_map(|pod| pod.containers.iter().map(move |it| (pod, it)))
        {
            if let Some(verdict) = self.missing_link(line, pod, container).await {
                return Some(verdict);
            }
            if let Some(Entry::Finding(finding)) =
                images::sight(pod, container, AS_ANY_POD, &self.context).await.entry
            {
                return Some(verdict(&finding));
            }
        }
        None
    }

    /// The registry's refusal to show an image to just anyone.
    async fn denial(&self, image: &str) -> Option<PullCause> {
        let outcome = self.context.lookups.image(&image.parse().ok()?, &Asker::default()).await;
        outcome.err().filter(|cause| matches!(cause, PullCause::Denied { .. }))
    }

    /// Why no login that works reaches a pod, if its image needs one.
    async fn missing_link(
        &self,
        line: &[Object],
        pod: &Workload<'_>,
        container: &Container,
    ) -> Option<Verdict> {
        let reference: Reference = container.image.as_str().parse().ok()?;
        self.denial(container.image.as_str()).await?;
        // An application knows of a `pullSecret` that its pods never got.
        let applications =
            line.iter().flat_map(workload::of).filter(|it| it.access.unlinked.is_some());
        let of_rule = async |pod: &Workload<'_>| match images::sight(
            pod,
            container,
            AS_ANY_POD,
            &self.context,
        )
        .await
        .entry
        {
            Some(Entry::Finding(finding)) if finding.rule == Rule::PullSecret => {
                Some(verdict(&finding))
            }
            _ => None,
        };
        for application in applications {
            if let Some(verdict) = of_rule(&application).await {
                return Some(verdict);
            }
        }
        let (own, working) =
            (of_rule(pod).await, self.working_secrets(pod.object, &reference).await);
        let account = pod.access.account.name().unwrap_or("default");
        let listed = match self.context.credentials.account(account, pod.object).await {
            Lookup::Found(account) => account.root().names("imagePullSecrets"),
            _ => Vec::new(),
        };
        let is_pod = pod.object.kind() == "Pod" && pod.maker == Maker::Kubernetes;
        let (needs, names) = (format!("{} needs a login", reference.name()), quoted(&working));
        match own {
            _ if working.is_empty() || working.iter().any(|it| pod.access.secrets.contains(it)) => {
                own
            }
            // Kubernetes copies an account's list into a pod only when it makes the pod.
            None if is_pod && working.iter().any(|it| listed.contains(it)) => Some(Verdict::cause(
                format!(
                    "{needs}, and the service account `{account}` got {names} only after \
                     this pod was made"
                ),
                "delete the pod, so that a new one gets the account's imagePullSecrets",
            )),
            _ if working.iter().any(|it| listed.contains(it)) => own,
            Some(Verdict::Cause { problem, .. }) => Some(Verdict::cause(
                format!("{problem}; {names} in its namespace would work"),
                format!(
                    "add {names} to the imagePullSecrets that the pod gets, and make the pod anew"
                ),
            )),
            _ => Some(Verdict::cause(
                format!(
                    "{needs}: the Secret {names} has one that works, but neither the pod \
                     nor its service account `{account}` lists it"
                ),
                format!(
                    "add {names} to the imagePullSecrets of the service account \
                     `{account}`, and make the pod anew"
                ),
            )),
        }
    }

    /// The pull secrets in an object's namespace that can read an image.
    async fn working_secrets(&self, user: &Object, reference: &Reference) -> Vec<String> {
        let mut working = Vec::new();
        for kind in ["kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg"] {
            let listed = self
                .world
                .list(SECRET, user.namespace(), &format!("type={kind}"))
                .await
                .unwrap_or_default();
            for object in listed.iter().filter(|it| it.root().str("type") == Some(kind)) {
                let Ok(secret) = Secret::read(object) else { continue };
                let standing = best(try_each(&secret, reference, self.context.lookups).await);
                working.extend(
                    matches!(standing, Standing::Works(_)).then(|| object.name().to_owned()),
                );
            }
        }
        working
    }
}

fn secrets_of(pod: &Workload<'_>) -> String {
    let account = pod.access.account.name().unwrap_or("default");
    match &pod.access.secrets[..] {
        [] => format!("no pull secret from the pod or from its service account `{account}`"),
        names => format!("the pull secrets {} and the service account `{account}`", quoted(names)),
    }
}
