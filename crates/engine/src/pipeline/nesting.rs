//! Keeps pipelines that run pipelines from going on for ever, or multiplying without end.
//!
//! No run sees its cousins, so each hands its nested runs equal shares of its own allowance.

use tekrun_model::kubernetes::ObjectMeta;
use tekrun_model::{Kind, Metadata, PipelineRun, PipelineTask};

use super::Graph;
use crate::catalog::Target;
use crate::labels::{self, ALLOWANCE, ANCESTORS};

/// How many Pipelines may be inside each other by reference.
const DEEPEST: usize = 16;
/// How many nested runs there may be below a run that no other started.
const MOST: usize = 10_000;

/// What is wrong, and the remedy.
type Refusal = (String, &'static str);

/// Tells one of a task's `count` nested runs where it stands.
pub(super) fn mark(
    child: &mut ObjectMeta,
    parent: &PipelineRun,
    graph: &Graph,
    (task, count): (&PipelineTask, usize),
) -> Result<(), Refusal> {
    labels::set(&mut child.annotations, ANCESTORS, &ancestors(parent, task)?);
    let own = parent.metadata.annotation(ALLOWANCE).and_then(|it| it.parse().ok());
    let tasks = graph.nodes().iter().filter(|node| node.kind == Kind::PipelineRun).count();
    let share = own.map_or(MOST, |own| MOST.min(own)) / (tasks * count).max(1);
    let left = share.checked_sub(1).ok_or_else(|| {
        let message = format!("the nested pipelines multiply to more than {MOST} runs");
        (message, "nest them less deeply, or less widely")
    })?;
    labels::set(&mut child.annotations, ALLOWANCE, &left.to_string());
    Ok(())
}

/// The Pipelines that a nested run would be inside, which must not include its own.
fn ancestors(parent: &PipelineRun, task: &PipelineTask) -> Result<String, Refusal> {
    let outer = parent.metadata.annotation(ANCESTORS).unwrap_or_default();
    let mut all: Vec<&str> = outer.split(',').filter(|name| !name.is_empty()).collect();
    let own = parent.spec.pipeline_ref.as_ref().map(|it| Target::from(it).identity());
    all.extend(own.as_deref());
    match task.pipeline_ref.as_ref().map(|it| Target::from(it).identity()) {
        Some(name) if all.contains(&&*name) => {
            let path = all.join(" > ");
            Err((
                format!("the pipelines run each other in a cycle: {path} > {name}"),
                "remove one of those references",
            ))
        }
        Some(_) if all.len() >= DEEPEST => {
            Err((format!("the pipelines are more than {DEEPEST} deep"), "nest them less deeply"))
        }
        _ => Ok(all.join(",")),
    }
}
