//! Tekton's tasks as pods: once for each way that the files call them, or else once alone.

pub(crate) mod defaults;
mod params;
mod remote;
mod shelf;

use std::collections::HashSet;

use tekrun_model::Kind;

pub(crate) use self::defaults::Defaults;
use self::params::Params;
pub(crate) use self::remote::Remote;
use self::shelf::Gap;
pub(crate) use self::shelf::Shelf;
use super::{Access, Account, Container, Found, Maker, Role, Selection, Workload};
use crate::load::{Field, Object};
use crate::text::Traced;
use crate::{Finding, Rule, Unchecked};

/// Tekton's own limit on the runs of one matrix.
const MAX_COMBINATIONS: usize = 256;
/// How many tasks one resource may lead to, through nested pipelines and matrices.
const MAX_CALLS: usize = 10_000;
const MAX_NESTING: usize = 16;

pub(crate) fn is_resource(object: &Object) -> bool {
    object.identity().0 == "tekton.dev"
}

/// What a task or a pipeline is called with.
#[derive(Clone)]
struct Call<'a> {
    /// The resource that nothing else calls.
    top: &'a Object,
    params: Params,
    /// The pod templates that apply, the most particular first.
    templates: Vec<Field<'a>>,
    account: Option<&'a str>,
    depth: usize,
}

struct Walk<'a, 'b> {
    shelf: &'b Shelf<'a>,
    found: &'b mut Found<'a>,
    called: HashSet<*const Object>,
    calls_left: usize,
}

/// Whether what another resource calls is also taken alone, with its defaults.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Calls {
    Followed,
    Ignored,
}

pub(crate) fn find<'a>(shelf: &Shelf<'a>, found: &mut Found<'a>, calls: Calls) {
    let mut walk = Walk { shelf, found, called: HashSet::new(), calls_left: 0 };
    for kind in ["PipelineRun", "TaskRun", "Pipeline", "Task", "StepAction"] {
        for &top in shelf.all.iter().filter(|it| it.kind() == kind) {
            if let Some(spec) = top
                .root()
                .get("spec")
                .filter(|_| calls == Calls::Ignored || !walk.called.contains(&(top as _)))
            {
                walk.calls_left = MAX_CALLS;
                walk.start(top, spec);
            }
        }
    }
}

/// A field under its name in `v1`, or else in `v1beta1`.
fn either<'a>(holder: Field<'a>, paths: [&str; 2]) -> Option<Field<'a>> {
    paths.into_iter().find_map(|path| holder.at(path))
}

impl<'a> Walk<'a, '_> {
    fn start(&mut self, top: &'a Object, spec: Field<'a>) {
        let account = either(spec, ["taskRunTemplate.serviceAccountName", "serviceAccountName"]);
        let template = either(spec, ["taskRunTemplate.podTemplate", "podTemplate"]);
        let (account, defaults) =
            (account.and_then(|it| it.node.as_str()), self.shelf.defaults_of(top));
        let call = Call {
            top,
            params: Params::default().with(spec.list("params"), "value", &Params::default()),
            templates: template
                .into_iter()
                .chain(defaults.and_then(Defaults::pod_template))
                .collect(),
            account: account.filter(|it| !it.is_empty()).or(defaults.and_then(Defaults::account)),
            depth: 0,
        };
        match top.kind() {
            "Pipeline" => self.pipeline(spec, &call),
            "Task" => self.task(spec, top.title(), &call),
            "StepAction" => {
                let action = Container::of(spec, Role::Step);
                let action = action.map(|it| filled(it, &Params::default().over_defaults(spec)));
                self.add(top.title(), action.into_iter().collect(), &call);
            }
            _ => self.callee(spec, top.title(), &call, &call.params, &call.params),
        }
    }

    /// The spec that the reference under `key` leads to. `scope` has the variables that it may use.
    fn follow(
        &mut self,
        kind: Kind,
        (holder, key): (Field<'a>, &str),
        top: &Object,
        scope: &Params,
    ) -> Option<Field<'a>> {
        let (reference, title) = (holder.get(key)?, holder.object.title());
        let target = match remote::request(kind, reference, scope) {
            None => self.shelf.follow(&kind.to_string(), reference, top).map_err(Gap::Unknown),
            Some(Ok(request)) => self.shelf.answer(&request, holder.object),
            Some(Err(open)) => {
                Err(Gap::Unknown(format!("the resolver's param `{open}` holds a variable")))
            }
        };
        let place = || holder.key_place(key);
        let target = target.map_err(|gap| match gap {
            Gap::Unknown(reason) => {
                self.found.unchecked.push(Unchecked::new(place(), reason).about(title))
            }
            Gap::Unasked(request) => {
                let reason = format!("{request} is behind too many other references");
                self.found.unchecked.push(Unchecked::new(place(), reason).about(title));
                self.found.unasked.insert(request);
            }
            Gap::DeadEnd { problem, remedy } => {
                let finding = Finding::error(Rule::Tekton, place(), problem);
                self.found.dead_ends.push(finding.about(title).remedy(remedy));
            }
        });
        let target = target.ok()?;
        self.called.insert(target);
        target.root().get("spec")
    }

    /// Whatever a run or a pipeline's task names or embeds. Only what is embedded sees
    /// `propagated`.
    fn callee(
        &mut self,
        holder: Field<'a>,
        title: String,
        call: &Call<'a>,
        propagated: &Params,
        scope: &Params,
    ) {
        let embedded = Call { params: propagated.clone(), ..call.clone() };
        if let Some(spec) = holder.get("taskSpec") {
            self.task(spec, title, &embedded);
        } else if let Some(spec) = holder.get("pipelineSpec") {
            self.pipeline(spec, &embedded);
        } else if let Some(spec) = self.follow(Kind::Task, (holder, "taskRef"), call.top, scope) {
            self.task(spec, format!("{} in {title}", spec.object.title()), call);
        } else if let Some(spec) =
            self.follow(Kind::Pipeline, (holder, "pipelineRef"), call.top, scope)
        {
            self.pipeline(spec, call);
        }
    }

    fn pipeline(&mut self, spec: Field<'a>, call: &Call<'a>) {
        let scope = call.params.clone().over_defaults(spec);
        for task in spec.list("tasks").chain(spec.list("finally")) {
            let name = task.str("name").unwrap_or_default();
            let mut specs = call.top.root().list("spec.taskRunSpecs");
            let own = specs.find(|it| call.depth == 0 && it.str("pipelineTaskName") == Some(name));
            let template = own.and_then(|it| either(it, ["podTemplate", "taskPodTemplate"]));
            let account =
                own.and_then(|it| either(it, ["serviceAccountName", "taskServiceAccountName"]));
            for combination in combinations(task) {
                if self.calls_left == 0 || call.depth == MAX_NESTING {
                    let reason = "it leads to too many tasks, or to itself";
                    return self.found.unchecked.push(
                        Unchecked::new(call.top.root().place(), reason).about(call.top.title()),
                    );
                }
                self.calls_left -= 1;
                let given = |base: Params| {
                    let mut params = base.with(task.list("params"), "value", &scope);
                    combination.iter().for_each(|(name, value)| params.set(name, *value, &scope));
                    params
                };
                let inner = Call {
                    top: call.top,
                    params: given(Params::default()),
                    templates: template.into_iter().chain(call.templates.clone()).collect(),
                    account: account.and_then(|it| it.node.as_str()).or(call.account),
                    depth: call.depth + 1,
                };
                self.callee(
                    task,
                    format!("task `{name}` of {}", call.top.title()),
                    &inner,
                    &given(scope.clone()),
                    &scope,
                );
            }
        }
    }

    fn task(&mut self, spec: Field<'a>, title: String, call: &Call<'a>) {
        let (params, template) =
            (call.params.clone().over_defaults(spec), spec.get("stepTemplate"));
        let mut containers = Vec::new();
        for step in spec.list("steps") {
            let action = self.follow(Kind::StepAction, (step, "ref"), call.top, &params);
            if action.is_none() && step.get("ref").is_some() {
                continue;
            }
            let layers = Vec::from_iter([Some(step), action, template].into_iter().flatten());
            let container = Container::layered(&layers, Role::Step);
            let own = action.map(|it| {
                Params::default().with(step.list("params"), "value", &params).over_defaults(it)
            });
            containers.extend(container.map(|it| filled(it, own.as_ref().unwrap_or(&params))));
        }
        let sidecars = spec.list("sidecars").filter_map(|it| Container::of(it, Role::Sidecar));
        containers.extend(sidecars.map(|it| filled(it, &params)));

        let users = spec.list("steps").chain(spec.list("sidecars")).chain([spec]);
        let workspaces =
            users.flat_map(|it| it.list("workspaces")).filter_map(|it| it.str("mountPath"));
        let mounts = Vec::from_iter(workspaces.chain(["/workspace", "/tekton"]).map(str::to_owned));
        containers.iter_mut().for_each(|it| it.start.mounts.extend(mounts.clone()));
        self.add(title, containers, call);
    }

    fn add(&mut self, title: String, containers: Vec<Container>, call: &Call<'a>) {
        let holder = |key| call.templates.iter().copied().find(|it| it.get(key).is_some());
        let field = |key| holder(key)?.get(key);
        let secrets = holder("imagePullSecrets").map(|it| it.names("imagePullSecrets"));
        self.found.workloads.push(Workload {
            title,
            containers,
            selection: Selection::of(
                field("nodeSelector"),
                field("affinity"),
                field("tolerations"),
            ),
            access: Access {
                secrets: secrets.unwrap_or_default(),
                account: Account::of(call.account),
                unlinked: None,
            },
            ..Workload::new(call.top, Maker::Tekton { has_run: call.top.kind().ends_with("Run") })
        });
    }
}

fn filled(mut container: Container, params: &Params) -> Container {
    let home = container.image.home().clone();
    let start = &mut container.start;
    let texts = [
        &mut start.command,
        &mut start.argument,
        &mut start.script,
        &mut start.working_dir,
        &mut start.path_variable,
    ];
    for text in texts.into_iter().flatten().chain(&mut start.mounts) {
        *text = params.fill(&Traced::new(text, home.clone())).as_str().to_owned();
    }
    Container { image: params.fill(&container.image), ..container }
}

/// The params that each run of a task gets from its matrix. Without one there is a single run.
fn combinations(task: Field<'_>) -> Vec<Vec<(&str, Field<'_>)>> {
    let pairs =
        |list| Field::list(list, "params").filter_map(|it| it.str("name").zip(it.get("value")));
    let mut all = vec![Vec::new()];
    for (name, values) in task.get("matrix").into_iter().flat_map(pairs) {
        let values =
            if values.scalar().is_some() { vec![values] } else { values.items().collect() };
        let longer = all.iter().flat_map(|it: &Vec<_>| {
            values.iter().map(|value| [&it[..], &[(name, *value)]].concat())
        });
        all = longer.take(MAX_COMBINATIONS).collect();
    }
    let fanned = all.iter().filter(|it| !it.is_empty()).count();
    let mut extra = Vec::new();
    for include in task.list("matrix.include").map(|it| Vec::from_iter(pairs(it))) {
        let agrees = |combination: &&mut Vec<(&str, Field<'_>)>| {
            let differs = |(name, value): &(&str, Field<'_>)| {
                combination.iter().any(|it| it.0 == *name && it.1.scalar() != value.scalar())
            };
            !include.iter().any(differs)
        };
        let joined =
            all.iter_mut().take(fanned).filter(agrees).map(|it| it.extend(include.clone())).count();
        extra.extend((joined == 0).then_some(include));
    }
    all.retain(|it| !it.is_empty() || extra.is_empty());
    all.into_iter().chain(extra).collect()
}
