//! From an owner down to its pods, and what it says itself where it has none.

use tekrun_diagnosis::Cause;

use super::{Explanation, Inquiry, Verdict, titles};
use crate::load::{Field, Object};

/// How many children of one object are looked into.
const MAX_CHILDREN: usize = 50;

impl Inquiry<'_> {
    /// What has failed in the last of `line`, whose owners come before it.
    pub(super) async fn explain(&self, line: &[Object]) -> Result<Vec<Explanation>, String> {
        let Some(object) = line.last().filter(|_| line.len() <= crate::cluster::FAMILIES.len())
        else {
            return Ok(Vec::new());
        };
        let has_succeeded = |it: Field<'_>| {
            matches!(it.str("type"), Some("Succeeded" | "Complete"))
                && it.str("status") == Some("True")
        };
        if object.root().list("status.conditions").any(has_succeeded) {
            return Ok(Vec::new());
        }
        let mut found = Vec::new();
        if object.kind() == "Pod" {
            found = self.pod(line).await;
        }
        // Of the runs of a CronJob and the revisions of a Service, only the latest tells of the
        // present.
        let most =
            if matches!(object.kind(), "CronJob" | "Configuration") { 1 } else { MAX_CHILDREN };
        for child in self.world.children(object).await?.into_iter().take(most) {
            found.extend(Box::pin(self.explain(&[line, &[child]].concat())).await?);
        }
        let complaint = complaint(object);
        if object.kind() == "TaskRun"
            && !found.iter().any(|it| matches!(it.verdict, Verdict::Cause { .. }))
        {
            found = complaint
                .iter()
                .map(|words| of_task_run(object, words))
                .chain(found)
                .take(1)
                .collect();
        }
        if found.is_empty() {
            found.extend(self.without_pods(line, complaint).await);
        }
        for explanation in found
            .iter_mut()
            .filter(|it| it.path.first() != line.first().map(Object::title).as_ref())
        {
            explanation.path.splice(0..0, titles(line));
        }
        Ok(found)
    }

    /// An object that says it has failed, although no pod of it shows how.
    async fn without_pods(
        &self,
        line: &[Object],
        complaint: Option<String>,
    ) -> Option<Explanation> {
        let object = line.last().filter(|it| it.kind() != "Pod")?;
        let warnings = self.world.warnings(object).await;
        let has_pods =
            ["status.active", "status.readyReplicas", "status.numberReady"].iter().any(|it| {
                object.root().at(it).is_some_and(|it| it.scalar().is_some_and(|it| it != "0"))
            });
        let refusal = warnings.iter().find(|(reason, _)| {
            reason == "FailedCreate"
                && !has_pods
                && object.root().at("spec.replicas").and_then(Field::scalar).as_deref() != Some("0")
        });
        if let Some((_, words)) = refusal {
            let cause = if words.contains("exceeded quota") {
                Cause::Quota(words.clone())
            } else {
                Cause::PodRejected(words.clone())
            };
            return Some(Explanation::new(Verdict::cause(
                cause,
                "change the pod's template, or the namespace, so that the one suits the other",
            )));
        }
        let complaint = complaint?;
        let verdict = self.foreseen(line).await.unwrap_or(Verdict::Unknown);
        let explanation = Explanation::new(verdict).seen(format!("its status says: {complaint}"));
        Some(warnings.iter().take(1).fold(explanation, |it, (reason, words)| {
            it.seen(format!("an event says: {reason}: {words}"))
        }))
    }
}

/// The words of the first condition by which an object has failed, or is not ready.
fn complaint(object: &Object) -> Option<String> {
    let is_bad = |it: &Field<'_>| match it.str("type") {
        Some("Failed" | "ReplicaFailure") => it.str("status") == Some("True"),
        Some("Ready" | "Succeeded" | "Progressing" | "Reconciled" | "ContainerHealthy") => {
            it.str("status") == Some("False")
        }
        _ => false,
    };
    let condition = object.root().list("status.conditions").find(is_bad)?;
    Some(
        Vec::from_iter(["reason", "message"].into_iter().filter_map(|key| condition.str(key)))
            .join(": "),
    )
}

/// The controller saw what happened while the pod was there, and has put it in the run.
fn of_task_run(run: &Object, words: &str) -> Explanation {
    let words = words.split_once(": ").map_or(words, |(_reason, message)| message);
    let code =
        |step: Field<'_>| step.at("terminated.exitCode")?.decode().filter(|code: &i32| *code != 0);
    match (words.rsplit_once("; "), run.root().list("status.steps").find_map(code)) {
        (Some((problem, remedy)), _) => Explanation::new(Verdict::cause(problem, remedy))
            .seen("this is what the run's status says"),
        (None, Some(code)) if words.contains("exited with code") => {
            Explanation::new(Verdict::Exited(code)).seen(format!("its status says: {words}"))
        }
        (None, _) => Explanation::new(Verdict::cause(
            words,
            "`tekrun show --cluster` and `tekrun logs --cluster` say more",
        ))
        .seen("this is what the run's status says"),
    }
}
