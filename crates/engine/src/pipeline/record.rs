//! What a PipelineRun settles before its first task, and remembers of its children, on a cluster.

use jiff::Timestamp;
use tekrun_model::kubernetes::{ObjectMeta, PersistentVolumeClaim};
use tekrun_model::{
    ChildReference, CustomRun, Kind, PipelineRun, PipelineRunRequest, TaskRun, Verdict,
};

use super::state::Board;
use super::{Children, Graph, child};
use crate::labels::status::CHILDREN_MADE;
use crate::run::{Mark, deadline};
use crate::{Request, Run, Status, claims, reason};

/// A matrix seldom has more different images than this.
const PREVIEWS_PER_TASK: usize = 16;

/// Whether the next [`advance`](super::advance) starts the run.
pub fn is_starting(run: &PipelineRun) -> bool {
    let is_withheld = matches!(
        run.spec.status,
        Some(PipelineRunRequest::Pending | PipelineRunRequest::Cancelled)
    );
    !run.status.is_done() && run.status.pipeline_spec.is_none() && !is_withheld
}

/// The claims that must exist before the run starts.
pub fn claims(run: &PipelineRun) -> Vec<PersistentVolumeClaim> {
    let claim = |binding| claims::from_template(binding, Kind::PipelineRun, &run.metadata);
    run.spec.workspaces.iter().filter_map(claim).collect()
}

/// Holds back a run that cannot start as things stand, such as under a quota with no room for its
/// claims. Its timeout runs meanwhile.
pub fn hold_back(run: &mut PipelineRun, why: &str, now: Timestamp) {
    wait(run, reason::pipeline::HELD, why, now);
}

/// The same, for a resolver that has not answered.
pub fn await_reference(run: &mut PipelineRun, request: &Request, now: Timestamp) {
    let reason = match request.kind {
        Kind::Pipeline => reason::pipeline::RESOLVING_PIPELINE,
        _ => reason::task::RESOLVING_TASK,
    };
    wait(run, reason, &format!("it waits for {request}"), now);
}

fn wait(run: &mut PipelineRun, reason: &'static str, why: &str, now: Timestamp) {
    let start = *run.status.start_time.get_or_insert(now);
    let timeout = run.spec.timeouts.as_ref().and_then(|timeouts| timeouts.pipeline);
    let (verdict, reason) = match deadline(Some(start), timeout) {
        Some(deadline) if deadline <= now => (Verdict::Failed, reason::pipeline::TIMED_OUT),
        _ => (Verdict::Open, reason),
    };
    run.status.mark(verdict, reason, format!("the run cannot start yet: {why}"), now);
}

/// Fails a run whose claims the cluster refuses.
pub fn forgo_claims(run: &mut PipelineRun, why: &str, now: Timestamp) {
    run.status.start_time.get_or_insert(now);
    run.status.mark(Verdict::Failed, reason::CLAIM_NOT_CREATED, why.to_owned(), now);
}

/// The children that the run may come to have, as far as they can be told without any result.
pub fn previews(run: &PipelineRun, graph: &Graph) -> Vec<Run> {
    let none = Children::new();
    let board = Board::of_started(run, graph, &none);
    let of_each =
        graph.in_order().filter_map(|node| child::runs(run, &board, node, &node.task).ok());
    let preview = |(_, mut child): (_, Run)| {
        // The children of a nested run must name an owner's UID.
        child.metadata_mut().uid.clone_from(&run.metadata.uid);
        child
    };
    of_each.flat_map(|runs| runs.into_iter().take(PREVIEWS_PER_TASK).map(preview)).collect()
}

/// The children that are known to have existed. One of these that is absent was deleted.
pub fn made(run: &PipelineRun) -> &[ChildReference] {
    let count = run.status.annotations.get(CHILDREN_MADE).and_then(|it| it.parse().ok());
    run.status.child_references.get(..count.unwrap_or(0)).unwrap_or_default()
}

/// Adds the children that have been seen to those that are [`made`].
pub fn note_made(run: &mut PipelineRun, children: &Children) {
    let references = run.status.child_references.iter();
    let count = references.take_while(|it| children.contains_key(&it.name)).count();
    if count > made(run).len() {
        run.status.annotations.insert(CHILDREN_MADE.to_owned(), count.to_string());
    }
}

/// What takes the place of a deleted child, so that its task fails and is not run again unasked.
pub fn stand_in(reference: &ChildReference, now: Timestamp) -> Run {
    let metadata = ObjectMeta { name: Some(reference.name.clone()), ..ObjectMeta::default() };
    let mut run: Run = match reference.kind {
        Some(Kind::PipelineRun) => PipelineRun::new(metadata, Default::default()).into(),
        Some(Kind::CustomRun) => CustomRun::new(metadata, Default::default()).into(),
        _ => TaskRun::new(metadata, Default::default()).into(),
    };
    let message = format!("the {} `{}` was deleted", run.kind(), reference.name);
    run.fail(reason::DELETED, message, now);
    run
}
