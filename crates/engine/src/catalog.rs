//! The objects that a run can refer to.

use std::collections::BTreeMap;

use tekrun_model::kubernetes::{ConfigMap, Secret, ServiceAccount};
use tekrun_model::{FieldPath, Kind, Pipeline, Problem, StepAction, Task};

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
