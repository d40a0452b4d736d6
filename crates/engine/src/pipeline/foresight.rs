//! What would fail a pipeline, as far as a catalog that may lack some of its Tasks can tell.

use tekrun_model::{Kind, Metadata, Pipeline, PipelineRun, Problem};

use super::graph::Absent;
use super::{Graph, Node, Skips, checks};
use crate::invalid::Origin;
use crate::reason::pipeline as reason;
use crate::{Catalog, Invalid, Settings};

/// Why every run of a pipeline would fail validation, its own or that of one of its tasks.
pub fn check(pipeline: &Pipeline, catalog: &Catalog, settings: &Settings) -> Result<(), Invalid> {
    let origin = Origin::named(Kind::Pipeline, pipeline.metadata.name());
    let graph =
        Graph::of(pipeline.spec.clone(), origin, catalog, Absent::Unknown, &Skips::default())?;
    checks::tasks_fit_pipeline(&graph, &pipeline.spec)?;
    check_workspaces(&graph, settings)
}

/// The same for one run, whose pipeline must be embedded or in the catalog.
pub fn check_run(run: &PipelineRun, catalog: &Catalog, settings: &Settings) -> Result<(), Invalid> {
    check_workspaces(&Graph::resolve(run, catalog, settings, Absent::Unknown)?, settings)
}

fn check_workspaces(graph: &Graph, settings: &Settings) -> Result<(), Invalid> {
    let nodes = graph.nodes().iter().filter(|_| settings.defaults.workspace.is_none());
    graph.origin.check(reason::VALIDATION_FAILED, nodes.flat_map(unbound))
}

/// Only an embedded task is handed workspaces that the pipeline does not give it by name.
fn unbound(node: &Node) -> impl Iterator<Item = Problem> {
    let Node { task, interface, at, .. } = node;
    let declared = interface.iter().filter(|_| task.task_ref.is_some());
    let is_bound = |name: &str| task.workspaces.iter().any(|mapping| mapping.name == name);
    let required = declared.flat_map(|it| &it.workspaces).filter(|it| !it.optional);
    required.filter(move |it| !is_bound(&it.name)).map(|workspace| {
        let message = format!("`{}` requires the workspace `{}`", task.name, workspace.name);
        Problem::new(at.field("workspaces"), message).help("bind it under `workspaces`")
    })
}
