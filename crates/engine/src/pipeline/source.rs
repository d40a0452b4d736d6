//! Finds a PipelineRun's pipeline, and fills its params in.

use std::collections::BTreeMap;

use tekrun_model::kubernetes::ObjectMeta;
use tekrun_model::variables::{Template, Variables};
use tekrun_model::{FieldPath, Kind, Metadata, PipelineRun, PipelineSpec, PipelineTask, Value};

use crate::catalog::follow;
use crate::invalid::Origin;
use crate::params::{self, Params};
use crate::reason::pipeline as reason;
use crate::resume::Identity;
use crate::{Catalog, Invalid};

pub(super) fn find_pipeline<'a>(
    run: &'a PipelineRun,
    catalog: &'a Catalog,
) -> Result<(&'a PipelineSpec, Origin, Option<&'a ObjectMeta>), Invalid> {
    let stored = run.status.pipeline_spec.as_ref();
    if let Some(spec) = &run.spec.pipeline_spec {
        return Ok((stored.unwrap_or(spec), Origin::embedded("pipelineSpec"), None));
    }
    let reference = run.spec.pipeline_ref.clone().unwrap_or_default();
    if let Some(spec) = stored {
        return Ok((spec, Origin::named(Kind::Pipeline, &reference.name), None));
    }
    let (target, at) = ((&*reference.name, &*reference.resolver), FieldPath::spec());
    let pipeline = follow(&catalog.pipelines, Kind::Pipeline, target, &at.field("pipelineRef"))
        .map_err(|problem| Origin::run().invalid(reason::NO_PIPELINE, problem))?;
    Ok((&pipeline.spec, Origin::named(Kind::Pipeline, &reference.name), Some(&pipeline.metadata)))
}

pub(super) fn pipeline_name(run: &PipelineRun) -> &str {
    run.spec.pipeline_ref.as_ref().map_or(run.metadata.name(), |reference| &reference.name)
}

/// The run's pipeline with its params filled in, if it can be found.
pub(crate) fn filled_in(run: &PipelineRun, catalog: &Catalog) -> Option<PipelineSpec> {
    find_pipeline(run, catalog).ok().map(|(written, ..)| with_params(run, written))
}

pub(super) fn with_params(run: &PipelineRun, written: &PipelineSpec) -> PipelineSpec {
    let mut spec = written.clone();
    // A value is not searched for params, as it would be if the stored spec were filled in again.
    if run.status.pipeline_spec.is_none() {
        let at = FieldPath::spec();
        let (values, _) =
            Params { declared: &written.params, given: &run.spec.params, at: &at }.values();
        let (variables, context) = (params::variables(&values), context(run, written));
        for task in spec.tasks.iter_mut().chain(&mut spec.finally) {
            fill_in(task, &values, &variables, &context);
        }
    }
    spec
}

pub(super) fn context(run: &PipelineRun, spec: &PipelineSpec) -> Variables {
    let own = Identity::in_variables(run);
    let mut context = Variables::from_iter([
        // An embedded pipeline goes by the name of its run.
        (
            "context.pipeline.name",
            if run.spec.pipeline_spec.is_some() { &own.name } else { pipeline_name(run) },
        ),
        ("context.pipelineRun.name", &own.name),
        ("context.pipelineRun.namespace", run.metadata.namespace()),
        ("context.pipelineRun.uid", &own.uid),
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
