//! The objects that a run can refer to.

use std::collections::{BTreeMap, BTreeSet};

use tekrun_model::kubernetes::{ConfigMap, LimitRange, Secret, ServiceAccount};
use tekrun_model::{
    FieldPath, Kind, Pipeline, PipelineRun, Problem, StepAction, Task, TaskRef, TaskRun,
};

/// The objects of a run's namespace, by name.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// What a `taskRef` can name.
    pub tasks: BTreeMap<String, Task>,
    /// What a `pipelineRef` can name.
    pub pipelines: BTreeMap<String, Pipeline>,
    /// What a step's `ref` can name.
    pub step_actions: BTreeMap<String, StepAction>,
    /// Accounts, for their credentials and pull secrets.
    pub service_accounts: BTreeMap<String, ServiceAccount>,
    /// Secrets, with `stringData` folded into `data`.
    pub secrets: BTreeMap<String, Secret>,
    /// ConfigMaps.
    pub config_maps: BTreeMap<String, ConfigMap>,
    /// The namespace's LimitRanges.
    pub limit_ranges: Vec<LimitRange>,
    /// The names of the namespace's VerificationPolicies, but for those that only warn.
    pub verification_policies: Vec<String>,
}

/// An object that a run needs, by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "each is the kind of the same name")]
pub enum Wanted {
    Task(String),
    Pipeline(String),
    StepAction(String),
    ServiceAccount(String),
    Secret(String),
}

fn wanted_task(reference: &TaskRef) -> Option<Wanted> {
    reference.resolver.is_empty().then(|| Wanted::Task(reference.name.clone()))
}

/// A driver that fetches objects asks what is wanted, adds what exists, and asks again.
impl Catalog {
    /// What a TaskRun needs, as far as the objects that are here tell.
    pub fn wanted_by_task(&self, run: &TaskRun) -> BTreeSet<Wanted> {
        let (named, account) = (run.spec.task_ref.as_ref(), &run.spec.service_account_name);
        let found = named.and_then(|it| Some(&self.tasks.get(&it.name)?.spec));
        let steps = found.or(run.spec.task_spec.as_ref()).into_iter().flat_map(|it| &it.steps);
        let actions =
            steps.filter_map(|step| step.r#ref.as_ref().filter(|it| it.resolver.is_empty()));
        let secrets = self.service_accounts.get(account).and_then(|it| it.secrets.clone());
        let mut wanted = BTreeSet::from([Wanted::ServiceAccount(account.clone())]);
        wanted.extend(named.and_then(wanted_task));
        wanted.extend(actions.map(|it| Wanted::StepAction(it.name.clone())));
        wanted.extend(secrets.into_iter().flatten().filter_map(|it| it.name.map(Wanted::Secret)));
        wanted
    }

    /// What a PipelineRun needs for its graph, as far as the objects that are here tell.
    pub fn wanted_by_pipeline(&self, run: &PipelineRun) -> BTreeSet<Wanted> {
        let stored = run.status.pipeline_spec.as_ref();
        let named = run.spec.pipeline_ref.as_ref().filter(|it| it.resolver.is_empty());
        let mut wanted = BTreeSet::from_iter(
            named.filter(|_| stored.is_none()).map(|it| Wanted::Pipeline(it.name.clone())),
        );
        // The graph follows references after params are filled in, and so must this.
        for task in crate::pipeline::filled_in(run, self).iter().flat_map(|it| it.all_tasks()) {
            wanted
                .extend(task.task_ref.as_ref().filter(|_| !task.is_custom()).and_then(wanted_task));
            let nested = task.pipeline_ref.as_ref().filter(|it| it.resolver.is_empty());
            wanted.extend(nested.map(|it| Wanted::Pipeline(it.name.clone())));
        }
        wanted
    }
}

/// Follows the reference at `at`, which has a name or a resolver.
pub(crate) fn follow<'a, T>(
    objects: &'a BTreeMap<String, T>,
    kind: Kind,
    (name, resolver): (&str, &str),
    at: &FieldPath,
) -> Result<&'a T, Problem> {
    if !resolver.is_empty() {
        let message = format!("tekrun cannot fetch a {kind} with the resolver `{resolver}`");
        let help = format!("give the {kind} in a file, and refer to it by `name`");
        return Err(Problem::new(at.field("resolver"), message).help(help));
    }
    objects.get(name).ok_or_else(|| {
        Problem::new(at.field("name"), format!("there is no {kind} `{name}`"))
            .help(format!("provide the {kind} beside the run"))
            .suggesting(name, objects.keys().map(String::as_str))
    })
}
