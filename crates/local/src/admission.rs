//! What this machine refuses before anything starts.

use std::collections::BTreeSet;

use tekrun_engine::pipeline::Skips;
use tekrun_engine::{Catalog, Fetched, Invalid, Run, Settings, Wanted, reason};
use tekrun_model::kubernetes::{SecurityContext, Volume};
use tekrun_model::{
    FieldPath, Kind, Metadata, PipelineRef, PipelineRunRequest, PipelineSpec, PodTemplate, Problem,
    Resource, TaskRef, TaskRunRequest, TaskSpec,
};

/// What a pipeline may do to this machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allow {
    /// Mount its files, through `hostPath` volumes.
    pub host_path: bool,
    /// Run `privileged` containers.
    pub privileged: bool,
}

/// What is known of a run before it starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    /// It can start.
    Admitted,
    /// Tekton would take it, and fail it at once for this.
    Doomed(Invalid),
    /// It asks for what must not or cannot happen on this machine.
    Refused(Vec<Invalid>),
}

/// Looks at a run that has been through [`identify`](crate::identify).
pub fn admit(run: &Run, catalog: &Catalog, settings: &Settings, allow: Allow) -> Admission {
    let mut review = Review {
        catalog,
        allow,
        seen: BTreeSet::new(),
        skips: Skips::default(),
        refusals: Vec::new(),
    };
    review.run(run);
    let (own, wanted) = (Catalog::own_request(run), catalog.wanted_ahead(run));
    let requests = own.iter().chain(wanted.iter().filter_map(Wanted::request));
    let answers = requests.filter_map(|request| catalog.remote.get(request)?.as_deref().ok());
    answers.for_each(|fetched| review.fetched(fetched));
    if !review.refusals.is_empty() {
        return Admission::Refused(review.refusals);
    }
    run.doom(catalog, settings).map_or(Admission::Admitted, Admission::Doomed)
}

/// Visits every spec that a run can reach.
struct Review<'a> {
    catalog: &'a Catalog,
    allow: Allow,
    seen: BTreeSet<(Kind, String)>,
    /// Those of the run's own pipeline, which is visited first and takes them.
    skips: Skips,
    refusals: Vec<Invalid>,
}

/// The object being visited, unless it is the run.
type Object<'a> = Option<&'a (Kind, String)>;

impl Review<'_> {
    fn refuse(&mut self, object: Object<'_>, problem: Problem) {
        let (object, problems) = (object.cloned(), vec![problem]);
        self.refusals.push(Invalid { reason: reason::FAILED, object, problems });
    }

    fn first_visit(&mut self, kind: Kind, name: &str) -> Option<(Kind, String)> {
        Some((kind, name.to_owned())).filter(|object| self.seen.insert(object.clone()))
    }

    fn run(&mut self, run: &Run) {
        let at = FieldPath::spec();
        let is_pending = match run {
            Run::Task(run) => {
                self.pod_template(run.spec.pod_template.as_ref(), &at);
                self.task(None, run.spec.task_ref.as_ref(), run.spec.task_spec.as_ref(), &at);
                run.spec.status == Some(TaskRunRequest::Pending)
            }
            Run::Pipeline(run) => {
                let spec = &run.spec;
                let template = spec.task_run_template.pod_template.as_ref();
                self.pod_template(template, &at.field("taskRunTemplate"));
                for (index, own) in spec.task_run_specs.iter().enumerate() {
                    let at = at.field("taskRunSpecs").index(index);
                    self.pod_template(own.pod_template.as_ref(), &at);
                }
                self.skips = Skips::of(run);
                self.pipeline(None, spec.pipeline_ref.as_ref(), spec.pipeline_spec.as_deref(), &at);
                spec.status == Some(PipelineRunRequest::Pending)
            }
            Run::Custom(_) => false,
        };
        if is_pending {
            let problem = Problem::new(at.field("status"), "a pending run would never start here");
            self.refuse(None, problem.help("remove `status`"));
        }
    }

    fn fetched(&mut self, fetched: &Fetched) {
        let (resource, at) = (&fetched.document.resource, FieldPath::spec());
        let object = resource.definition().and_then(|it| self.first_visit(it.0, fetched.title()));
        match (resource, object.as_ref()) {
            (_, None) => {}
            (Resource::Task(it), object) => self.task_spec(object, &it.spec, &at),
            (Resource::Pipeline(it), object) => self.pipeline_spec(object, &it.spec, &at),
            (Resource::StepAction(it), object) => {
                self.container(object, it.spec.security_context.as_ref(), &at);
            }
            _ => {}
        }
    }

    fn pod_template(&mut self, template: Option<&PodTemplate>, at: &FieldPath) {
        if let Some(template) = template {
            self.volumes(None, &template.volumes, &at.field("podTemplate"));
        }
    }

    fn pipeline(
        &mut self,
        object: Object<'_>,
        reference: Option<&PipelineRef>,
        embedded: Option<&PipelineSpec>,
        at: &FieldPath,
    ) {
        if let Some(spec) = embedded {
            self.pipeline_spec(object, spec, &at.field("pipelineSpec"));
        }
        if let Some(named) = reference.and_then(|it| self.catalog.pipelines.get(&it.name))
            && let Some(object) = self.first_visit(Kind::Pipeline, named.metadata.name())
        {
            self.pipeline_spec(Some(&object), &named.spec, &FieldPath::spec());
        }
    }

    fn pipeline_spec(&mut self, object: Object<'_>, spec: &PipelineSpec, at: &FieldPath) {
        let Skips(skipped) = std::mem::take(&mut self.skips);
        for (field, tasks) in [("tasks", &spec.tasks), ("finally", &spec.finally)] {
            for (index, task) in
                tasks.iter().enumerate().filter(|(_, it)| !skipped.contains_key(&it.name))
            {
                let at = at.field(field).index(index);
                if task.is_custom() {
                    let message = format!("`{}` is a custom task: {NO_CONTROLLER}", task.name);
                    let problem = Problem::new(at.clone(), message);
                    self.refuse(object, problem.help("replace it with a Task, or use `--cluster`"));
                }
                let embedded = task.task_spec.as_ref().map(|embedded| &embedded.task);
                self.task(object, task.task_ref.as_ref(), embedded, &at);
                self.pipeline(
                    object,
                    task.pipeline_ref.as_ref(),
                    task.pipeline_spec.as_deref(),
                    &at,
                );
            }
        }
    }

    fn task(
        &mut self,
        object: Object<'_>,
        reference: Option<&TaskRef>,
        embedded: Option<&TaskSpec>,
        at: &FieldPath,
    ) {
        if let Some(spec) = embedded {
            self.task_spec(object, spec, &at.field("taskSpec"));
        }
        if let Some(named) = reference.and_then(|it| self.catalog.tasks.get(&it.name))
            && let Some(object) = self.first_visit(Kind::Task, named.metadata.name())
        {
            self.task_spec(Some(&object), &named.spec, &FieldPath::spec());
        }
    }

    fn task_spec(&mut self, object: Object<'_>, spec: &TaskSpec, at: &FieldPath) {
        self.volumes(object, &spec.volumes, at);
        let template = spec.step_template.as_ref().and_then(|it| it.security_context.as_ref());
        self.container(object, template, &at.field("stepTemplate"));
        for (index, sidecar) in spec.sidecars.iter().enumerate() {
            let at = at.field("sidecars").index(index);
            self.container(object, sidecar.security_context.as_ref(), &at);
        }
        for (index, step) in spec.steps.iter().enumerate() {
            self.container(object, step.security_context.as_ref(), &at.field("steps").index(index));
            if let Some(action) =
                step.r#ref.as_ref().and_then(|it| self.catalog.step_actions.get(&it.name))
                && let Some(object) = self.first_visit(Kind::StepAction, action.metadata.name())
            {
                let context = action.spec.security_context.as_ref();
                self.container(Some(&object), context, &FieldPath::spec());
            }
        }
    }

    fn volumes(&mut self, object: Object<'_>, volumes: &[Volume], at: &FieldPath) {
        for (index, volume) in volumes.iter().enumerate() {
            if volume.host_path.is_some() && !self.allow.host_path {
                let at = at.field("volumes").index(index).field("hostPath");
                self.refuse(object, Problem::new(at, HOST_PATH.0).help(HOST_PATH.1));
            }
        }
    }

    fn container(&mut self, object: Object<'_>, context: Option<&SecurityContext>, at: &FieldPath) {
        if context.is_some_and(|it| it.privileged == Some(true)) && !self.allow.privileged {
            let at = at.field("securityContext").field("privileged");
            self.refuse(object, Problem::new(at, PRIVILEGED.0).help(PRIVILEGED.1));
        }
    }
}

pub(crate) const NO_CONTROLLER: &str = "it needs its own controller, and so a cluster";

/// A refusal and its remedy. Pods check again, so that it holds even for a run that was never admitted.
pub(crate) const HOST_PATH: (&str, &str) = (
    "a hostPath volume gives the task this machine's files",
    "pass `--allow host-path` if you trust it",
);
pub(crate) const PRIVILEGED: (&str, &str) = (
    "a privileged container can do whatever you can on this machine",
    "pass `--allow privileged` if you trust it",
);
