//! A PipelineRun's pipeline, with its params filled in and its references followed.

use std::collections::{BTreeMap, HashMap, VecDeque};

use tekrun_model::kubernetes::ObjectMeta;
use tekrun_model::variables::{ResultRef, Template, Variables};
use tekrun_model::{
    FieldPath, Kind, Metadata, PipelineRun, PipelineSpec, PipelineTask, Problem, TaskSpec, Value,
    WorkspaceBinding,
};

use super::checks;
use crate::catalog::follow;
use crate::invalid::{Origin, quoted};
use crate::params::{self, Params};
use crate::reason::pipeline as reason;
use crate::{Catalog, Invalid, Settings, labels, names};

/// Everything about a PipelineRun that is known before it starts.
#[derive(Debug)]
pub struct Graph {
    spec: PipelineSpec,
    /// In the order of the file: `tasks`, then `finally`.
    nodes: Vec<Node>,
    /// Positions in `nodes`, each after those that it depends on, with `finally` last.
    pub(super) order: Vec<usize>,
    positions: HashMap<String, usize>,
    pub(super) origin: Origin,
    pub(super) bindings: Vec<WorkspaceBinding>,
    pub(super) settings: Settings,
    /// The metadata of the Pipeline, if the run refers to one.
    pub(super) named: Option<ObjectMeta>,
}

/// One task of a [`Graph`].
#[derive(Debug)]
pub struct Node {
    /// The task, in which only the variables about other tasks are left.
    pub task: PipelineTask,
    /// Whether it is in `finally`.
    pub is_finally: bool,
    pub(super) at: FieldPath,
    pub(super) parents: Vec<usize>,
    pub(super) needs: Vec<ResultRef>,
    /// The params, results and workspaces of its task; none if it is a pipeline.
    pub(super) interface: Option<TaskSpec>,
}

impl Graph {
    /// Resolves a run, or says why it would fail before any task starts.
    pub fn new(run: &PipelineRun, catalog: &Catalog, settings: &Settings) -> Result<Self, Invalid> {
        let (written, origin, named) = find_pipeline(run, catalog)?;
        let name = named.unwrap_or(&run.metadata).name();
        origin.check(reason::VALIDATION_FAILED, written.validate(&origin.path))?;
        let at = FieldPath::spec().field("params");
        let given = Params { declared: &written.params, given: &run.spec.params, at: &at };
        let (values, unresolved) = given.values();
        let variables = params::variables(&values);
        checks::run_fits_pipeline(run, name, written, given, &variables)?;
        let unresolved = params::unresolved_defaults(&unresolved, origin.path.field("params"));
        origin.check(reason::VALIDATION_FAILED, unresolved)?;

        let context = context(run, name, written);
        let mut spec = written.clone();
        for task in spec.tasks.iter_mut().chain(&mut spec.finally) {
            fill_in(task, &values, &variables, &context);
        }
        let mut bindings = run.spec.workspaces.clone();
        bindings.substitute(&variables);
        bindings.substitute(&context);
        bindings.iter_mut().for_each(|binding| names::bind_claim(binding, &run.metadata));

        let positions = spec.all_tasks().map(|task| task.name.clone()).zip(0..).collect();
        let nodes = nodes(&spec, &positions, &origin, catalog)?;
        let order = order(&nodes).map_err(|stuck| {
            let message = format!("the tasks {} wait for each other in a cycle", quoted(stuck));
            origin.invalid(reason::INVALID_GRAPH, Problem::new(origin.path.field("tasks"), message))
        })?;
        let (named, settings) = (named.cloned(), settings.clone());
        let graph = Self { spec, nodes, order, positions, origin, bindings, settings, named };
        checks::tasks_fit_pipeline(&graph, written)?;
        Ok(graph)
    }

    /// The pipeline with its params filled in.
    pub fn spec(&self) -> &PipelineSpec {
        &self.spec
    }

    /// The tasks, each after those that it depends on, with `finally` last.
    pub fn in_order(&self) -> impl Iterator<Item = &Node> {
        self.order.iter().map(|position| &self.nodes[*position])
    }

    pub(super) fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub(super) fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub(super) fn has_finally(&self) -> bool {
        !self.spec.finally.is_empty()
    }

    /// Hands the Pipeline's labels and annotations to its run.
    pub(super) fn label(&self, run: &mut ObjectMeta) {
        let name = match (&self.named, &run.generate_name) {
            (Some(pipeline), _) => pipeline.name(),
            (None, Some(prefix)) => names::label_value(prefix),
            (None, None) => run.name(),
        };
        let name = name.to_owned();
        labels::set(&mut run.labels, labels::PIPELINE, &name);
        self.named.iter().for_each(|pipeline| labels::inherit(run, pipeline));
    }
}

fn find_pipeline<'a>(
    run: &'a PipelineRun,
    catalog: &'a Catalog,
) -> Result<(&'a PipelineSpec, Origin, Option<&'a ObjectMeta>), Invalid> {
    if let Some(spec) = &run.spec.pipeline_spec {
        return Ok((spec, Origin::embedded("pipelineSpec"), None));
    }
    let reference = run.spec.pipeline_ref.clone().unwrap_or_default();
    let (target, at) = ((&*reference.name, &*reference.resolver), FieldPath::spec());
    let pipeline = follow(&catalog.pipelines, Kind::Pipeline, target, &at.field("pipelineRef"))
        .map_err(|problem| Origin::run().invalid(reason::NO_PIPELINE, problem))?;
    Ok((&pipeline.spec, Origin::named(Kind::Pipeline, &reference.name), Some(&pipeline.metadata)))
}

fn context(run: &PipelineRun, pipeline_name: &str, spec: &PipelineSpec) -> Variables {
    let mut context = Variables::from_iter([
        ("context.pipeline.name", pipeline_name),
        ("context.pipelineRun.name", run.metadata.name()),
        ("context.pipelineRun.namespace", run.metadata.namespace()),
        ("context.pipelineRun.uid", run.metadata.uid()),
    ]);
    let declared = spec.workspaces.iter().map(|workspace| (&workspace.name, "false"));
    let bound = run.spec.workspaces.iter().map(|binding| (&binding.name, "true"));
    for (name, is_bound) in declared.chain(bound) {
        context.set_text(format!("workspaces.{name}.bound"), is_bound);
    }
    context
}

/// Replaces the pipeline's variables in one of its tasks.
fn fill_in(
    task: &mut PipelineTask,
    values: &BTreeMap<String, Value>,
    params: &Variables,
    context: &Variables,
) {
    task.substitute(params);
    task.substitute(context);
    let propagated = propagated(task, values);
    task.display_name.substitute(if task.fan_out().is_some() { &propagated } else { params });
    task.display_name.substitute(context);
    task.task_spec.substitute(&propagated);
    task.task_spec.substitute(context);
}

/// The pipeline's params that an embedded task sees. One that the task is given hides the
/// pipeline's of the same name, but an object hides only the keys that it has.
fn propagated(task: &PipelineTask, values: &BTreeMap<String, Value>) -> Variables {
    let given = |name: &str| task.all_params().find(|param| param.name == name);
    let mut variables = params::variables(values.iter().filter(|(name, _)| given(name).is_none()));
    for (name, value) in values {
        if let (Value::Object(all), Some(Value::Object(own))) =
            (value, given(name).map(|it| &it.value))
        {
            for (key, text) in all.iter().filter(|(key, _)| !own.contains_key(*key)) {
                variables.set_text(format!("params.{name}.{key}"), text);
            }
        }
    }
    variables
}

fn nodes(
    spec: &PipelineSpec,
    positions: &HashMap<String, usize>,
    origin: &Origin,
    catalog: &Catalog,
) -> Result<Vec<Node>, Invalid> {
    let mut nodes = Vec::new();
    for (field, tasks) in [("tasks", &spec.tasks), ("finally", &spec.finally)] {
        for (index, task) in tasks.iter().enumerate() {
            let at = origin.path.field(field).index(index);
            let interface = interface(task, &at, catalog)
                .map_err(|(reason, problem)| origin.invalid(reason, problem))?;
            let parents =
                task.dependencies().into_iter().filter_map(|it| positions.get(&it).copied());
            nodes.push(Node {
                task: task.clone(),
                is_finally: field == "finally",
                at,
                parents: parents.collect(),
                needs: task.result_refs(),
                interface,
            });
        }
    }
    Ok(nodes)
}

fn interface(
    task: &PipelineTask,
    at: &FieldPath,
    catalog: &Catalog,
) -> Result<Option<TaskSpec>, (&'static str, Problem)> {
    if task.is_custom() {
        let message = format!("`{}` is a custom task, which needs its own controller", task.name);
        let problem = Problem::new(at.clone(), message).help("replace it with a Task");
        return Err((reason::VALIDATION_FAILED, problem));
    }
    if let Some(nested) = &task.pipeline_ref {
        let target = (&*nested.name, &*nested.resolver);
        follow(&catalog.pipelines, Kind::Pipeline, target, &at.field("pipelineRef"))
            .map_err(|problem| (reason::NO_PIPELINE, problem))?;
    }
    let spec = match (&task.task_ref, &task.task_spec) {
        (Some(named), _) => {
            let target = (&*named.name, &*named.resolver);
            let found = follow(&catalog.tasks, Kind::Task, target, &at.field("taskRef"));
            &found.map_err(|problem| (reason::NO_TASK, problem))?.spec
        }
        (None, Some(embedded)) => &embedded.task,
        (None, None) => return Ok(None),
    };
    Ok(Some(TaskSpec {
        params: spec.params.clone(),
        results: spec.results.clone(),
        workspaces: spec.workspaces.clone(),
        ..TaskSpec::default()
    }))
}

/// Sorts the nodes by their dependencies, or names those that a cycle holds up.
fn order(nodes: &[Node]) -> Result<Vec<usize>, Vec<&str>> {
    let mut dependants = vec![Vec::new(); nodes.len()];
    let mut unmet: Vec<usize> = nodes.iter().map(|node| node.parents.len()).collect();
    for (position, node) in nodes.iter().enumerate() {
        node.parents.iter().for_each(|parent| dependants[*parent].push(position));
    }
    let mut free: VecDeque<usize> = (0..nodes.len()).filter(|it| unmet[*it] == 0).collect();
    let mut order = Vec::new();
    while let Some(position) = free.pop_front() {
        order.push(position);
        for dependant in &dependants[position] {
            unmet[*dependant] -= 1;
            free.extend((unmet[*dependant] == 0).then_some(*dependant));
        }
    }
    if order.len() < nodes.len() {
        let stuck = nodes.iter().zip(unmet).filter(|(_, unmet)| *unmet > 0);
        return Err(stuck.map(|(node, _)| &*node.task.name).collect());
    }
    order.sort_by_key(|position| nodes[*position].is_finally);
    Ok(order)
}
