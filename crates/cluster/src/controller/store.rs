//! Writes what the engine has made of a run, and only if that is a change.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::json;
use tekrun_engine::{Run, reason};
use tekrun_model::Metadata;

use super::Context;
use crate::Error;
use crate::error::Fault;
use crate::runs::Runs;

type Entries = Option<BTreeMap<String, String>>;

/// The engine only adds, so what other tools have put on the run is never touched.
fn added<'a>(old: &Entries, new: &'a Entries) -> BTreeMap<&'a String, &'a String> {
    let is_new =
        |(key, value): &(&String, &String)| old.as_ref().and_then(|it| it.get(*key)) != Some(value);
    new.iter().flatten().filter(is_new).collect()
}

fn has_same_status(one: &Run, other: &Run) -> bool {
    match (one, other) {
        (Run::Task(one), Run::Task(other)) => one.status == other.status,
        (Run::Pipeline(one), Run::Pipeline(other)) => one.status == other.status,
        _ => false,
    }
}

/// Stores `next` in place of `stored`, on condition that nobody else has written the run.
pub(super) async fn save(
    context: &Context,
    stored: &mut Run,
    mut next: Run,
    now: Timestamp,
) -> Result<(), Error> {
    let runs = Runs::of(&context.client, stored);
    let (old, new) = (stored.metadata(), next.metadata());
    let (labels, annotations) =
        (added(&old.labels, &new.labels), added(&old.annotations, &new.annotations));
    if !labels.is_empty() || !annotations.is_empty() {
        let version = &old.resource_version;
        let patch = json!({"metadata": {"resourceVersion": version, "labels": labels, "annotations": annotations}});
        *stored = runs.patch(old.name(), patch).await?;
        next.metadata_mut().clone_from(stored.metadata());
    }
    if has_same_status(stored, &next) {
        return Ok(());
    }
    let written = match runs.write_status(&next).await {
        Err(error) if error.fault() == Fault::TooLarge => {
            let message = format!(
                "the run's status is more than the cluster can store: {error}\n\
                 pass large values in a workspace, and not in params and results"
            );
            let mut failed = stored.clone();
            failed.fail(reason::FAILED, message, now);
            runs.write_status(&failed).await?
        }
        written => written?,
    };
    context.events.announce(stored, &written);
    if written.status().is_done() && !stored.status().is_done() {
        tracing::info!(reason = written.status().reason(), "the run has ended");
        context.metrics.count_ending(&written);
    }
    *stored = written;
    Ok(())
}
