//! A new run that goes on where an earlier one ended.
//!
//! Whoever resumes a run makes its successor and [`link`]s the two. Before a PipelineRun that has a
//! [`predecessor`] starts, its driver shows it that one through [`plan`], which writes a [`Ledger`]
//! into its status. From then on it needs nothing of the earlier run, and
//! [`advance`](crate::pipeline::advance) starts no child for a task that the ledger keeps.

mod fingerprint;
mod ledger;
mod past;
mod successor;

use std::collections::BTreeMap;

use jiff::Timestamp;
use tekrun_model::kubernetes::PersistentVolumeClaimVolumeSource;
use tekrun_model::{Metadata, PipelineRun, Verdict, WorkspaceBinding};

pub(crate) use self::fingerprint::Fingerprint;
pub use self::fingerprint::{Part, Scrutiny, stamp};
pub(crate) use self::ledger::Trace;
pub use self::ledger::{Entry, Identity, Ledger, Why};
pub use self::past::used_claims;
pub use self::successor::{Refusal, copy, lineage, link, predecessor, refusal, unlink};
use crate::pipeline::Review;
use crate::run::Mark;
use crate::{Catalog, Invalid, Run, Settings, Status, names, reason};

/// Decides which tasks a run keeps, or says why it would fail before any starts.
///
/// `family` is its predecessor and all that this started, and `catalog` reaches into nested
/// pipelines. If `family` is not that run, or has not ended, `run` fails.
pub fn plan(
    run: &mut PipelineRun,
    family: &[Run],
    (catalog, settings): (&Catalog, &Settings),
    scrutiny: Scrutiny,
    now: Timestamp,
) -> Result<(), Invalid> {
    match named(run, family.first()) {
        Some(earlier) if earlier.status.is_done() => {
            let past = past::of(earlier, family, scrutiny);
            Review { catalog, settings, scrutiny }.ledger(run, &past)?.write(run);
        }
        Some(_) => fail(run, "has not ended", now),
        None => fail(run, GONE, now),
    }
    Ok(())
}

/// The same for a nested run, for which its parent has decided. A driver that creates children with
/// their status has no need of this.
pub fn take_over(run: &mut PipelineRun, parent: Option<&Run>, now: Timestamp) {
    let mut owners = run.metadata.owner_references.iter().flatten();
    let ledger = match parent {
        Some(Run::Pipeline(it)) if owners.any(|owner| owner.uid == it.metadata.uid()) => {
            Ledger::of(it)
        }
        _ => None,
    };
    match ledger.as_ref().and_then(|ledger| ledger.of_child(run.metadata.name())) {
        Some(own) => own.write(run),
        None => fail(run, GONE, now),
    }
}

const GONE: &str = "is not in this namespace";

/// `found`, if it is the predecessor. A name may have been used again.
fn named<'a>(run: &PipelineRun, found: Option<&'a Run>) -> Option<&'a PipelineRun> {
    let Run::Pipeline(found) = found? else { return None };
    let is_it = found.metadata.uid() == predecessor(&run.metadata)?.uid
        && found.metadata.namespace() == run.metadata.namespace();
    is_it.then_some(found)
}

fn fail(run: &mut PipelineRun, fact: &str, now: Timestamp) {
    let Identity { name, uid } = predecessor(&run.metadata).unwrap_or_default();
    let message = format!(
        "the PipelineRun {name:?} with the UID {uid:?}, which this one resumes, {fact}\n\
         resume a run that has ended and is still there, or start a new one"
    );
    run.status.start_time.get_or_insert(now);
    run.status.mark(Verdict::Failed, reason::pipeline::NOT_RESUMED, message, now);
}

/// The claim behind each of a run's workspaces that has one, be it named or made from a template.
pub fn bound_claims(run: &Run) -> BTreeMap<String, PersistentVolumeClaimVolumeSource> {
    let claim = |mut binding: WorkspaceBinding| {
        names::bind_claim(&mut binding, run.metadata());
        Some((binding.name, binding.persistent_volume_claim?))
    };
    run.workspaces().iter().cloned().filter_map(claim).collect()
}
