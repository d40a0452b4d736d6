//! Whether a task is still what it was when it ran.
//!
//! Timeouts, retries and resources are left out: work that succeeded would not differ by them. So
//! are Secrets, of which not even a hash is stored.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tekrun_model::{Metadata, TaskRun, TaskSpec};

use crate::{Catalog, Run, Settings, labels, task};

/// What may differ in a task. A change of an earlier one often shows in the later ones too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Part {
    /// The values that it is given.
    Params,
    /// The volumes behind its workspaces, but not their files.
    Workspaces,
    /// Its steps, sidecars, volumes and declarations.
    Definition,
    /// The data of the ConfigMaps that it names.
    ConfigMaps,
    /// Its service account's name, and its pod template.
    Pod,
    /// The files in a workspace. They have no hash: whoever resumes the run knows of [`Edits`](super::Edits).
    Files,
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Params => "its params",
            Self::Workspaces => "its workspace bindings",
            Self::Definition => "its definition",
            Self::ConfigMaps => "a ConfigMap that it reads",
            Self::Pod => "its service account or pod template",
            Self::Files => "the files in its workspace",
        })
    }
}

/// How closely a task is compared with its earlier run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scrutiny {
    /// By what its pipeline says of it. What a reference leads to does not count.
    Spec,
    /// By all that it is made from. The earlier run must have had its [`stamp`].
    Contents,
}

/// A hash of each part.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fingerprint(BTreeMap<Part, String>);

/// Records in a pipeline's new TaskRun what it is made from, for [`Scrutiny::Contents`].
pub fn stamp(child: &mut Run, catalog: &Catalog, settings: &Settings) {
    if let Run::Task(_) = child {
        let fingerprint = json!(Fingerprint::of_new(child, catalog, settings, Scrutiny::Contents));
        let annotations = &mut child.metadata_mut().annotations;
        labels::set(annotations, labels::FINGERPRINT, &fingerprint.to_string());
    }
}

impl Fingerprint {
    pub(crate) fn of_new(
        run: &Run,
        catalog: &Catalog,
        settings: &Settings,
        scrutiny: Scrutiny,
    ) -> Self {
        let mut fingerprint = Self::of_spec(run);
        if let (Run::Task(run), Scrutiny::Contents) = (run, scrutiny) {
            fingerprint.add_contents(run, catalog, settings);
        }
        fingerprint
    }

    pub(super) fn of_earlier(run: &Run, scrutiny: Scrutiny) -> Self {
        let stamp = run.metadata().annotation(labels::FINGERPRINT);
        let stamp = stamp.filter(|_| scrutiny == Scrutiny::Contents);
        stamp.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_else(|| Self::of_spec(run))
    }

    /// The first of this one's parts that `new` does not share.
    pub(crate) fn change(&self, new: &Self) -> Option<Part> {
        self.0.iter().find(|(part, hash)| new.0.get(part) != Some(hash)).map(|(part, _)| *part)
    }

    fn of_spec(run: &Run) -> Self {
        let params = BTreeMap::from_iter(run.params().iter().map(|it| (&it.name, &it.value)));
        let definition = match run {
            Run::Task(run) => json!([run.spec.task_ref, run.spec.task_spec]),
            Run::Custom(run) => json!([run.spec.custom_ref, run.spec.custom_spec]),
            // Its tasks are compared one by one.
            Run::Pipeline(_) => json!("pipeline"),
        };
        let mut fingerprint = Self::default();
        fingerprint.set(Part::Params, json!(params));
        fingerprint.set(Part::Workspaces, json!(run.workspaces()));
        fingerprint.set(Part::Definition, definition);
        // A variable such as `BASH_ENV` lets whoever made the earlier run choose its results.
        if let Run::Task(run) = run {
            fingerprint
                .set(Part::Pod, json!([run.spec.service_account_name, run.spec.pod_template]));
        }
        fingerprint
    }

    fn add_contents(&mut self, run: &TaskRun, catalog: &Catalog, settings: &Settings) {
        // Each run has a name and a UID of its own, which its steps may quote.
        let mut nameless = run.clone();
        (nameless.metadata.name, nameless.metadata.uid) = (None, None);
        let definition = task::check(&nameless, catalog, settings).ok().map(|spec| TaskSpec {
            description: String::new(),
            display_name: String::new(),
            ..spec
        });
        let (readers, mut read) =
            (json!([definition, run.spec.workspaces, run.spec.pod_template]), Vec::new());
        config_maps(&readers, catalog, &mut read);
        // A reference that only a result completes has not been followed yet.
        let named = catalog.task_of(run).map(|found| &found.object.spec);
        let written = || json!([run.spec.task_ref, run.spec.task_spec, named]);
        self.set(Part::Definition, definition.map_or_else(written, |it| json!(it)));
        self.set(Part::ConfigMaps, read.into());
    }

    fn set(&mut self, part: Part, mut value: Value) {
        normalise(&mut value);
        let hash = Sha256::digest(value.to_string());
        self.0.insert(part, hex::encode(&hash[..16]));
    }
}

/// Drops the empty objects that a webhook may add, and sorts the fields.
fn normalise(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(normalise),
        Value::Object(fields) => {
            fields.values_mut().for_each(normalise);
            fields.retain(|_, field| field.as_object().is_none_or(|it| !it.is_empty()));
            fields.sort_keys();
        }
        _ => {}
    }
}

/// Collects the data of each ConfigMap that a volume, `envFrom` or `env` in `spec` names.
fn config_maps(spec: &Value, catalog: &Catalog, read: &mut Vec<Value>) {
    let data = |source: &Value| {
        let found = catalog.config_maps.get(source["name"].as_str()?)?;
        let (text, binary) = (json!(found.data), json!(found.binary_data));
        Some(match source["key"].as_str() {
            Some(key) => json!([text[key], binary[key]]),
            None => json!([text, binary]),
        })
    };
    match spec {
        Value::Array(items) => items.iter().for_each(|item| config_maps(item, catalog, read)),
        Value::Object(fields) => {
            for (name, field) in fields {
                match name.as_str() {
                    "configMap" | "configMapRef" | "configMapKeyRef" => read.extend(data(field)),
                    _ => config_maps(field, catalog, read),
                }
            }
        }
        _ => {}
    }
}
