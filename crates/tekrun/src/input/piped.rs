//! Input that cannot be read a second time: standard input, and pipes such as `<(kustomize build)`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tekrun_engine::Catalog;
use tekrun_model::{Document, GROUP, Metadata, Resource};

use super::params::Given;

/// What the pipes held, for a resume.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Piped {
    /// As they were given.
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) objects: Vec<Value>,
    /// Of each Secret, only the annotations that make it a login for git or Docker.
    pub(crate) secrets: BTreeMap<String, BTreeMap<String, String>>,
    /// What each `--param-file` held.
    pub(crate) params: BTreeMap<PathBuf, Value>,
}

fn is_pipe(path: &Path) -> bool {
    let is_descriptor =
        ["-", "/dev/stdin", "/dev/fd", "/proc/self/fd"].iter().any(|it| path.starts_with(it));
    is_descriptor || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
}

impl Piped {
    pub(super) fn capture(paths: &[PathBuf], documents: &[Document]) -> Self {
        let paths = Vec::from_iter(paths.iter().filter(|path| is_pipe(path)).cloned());
        let names = Vec::from_iter(paths.iter().map(|path| super::files::name(path)));
        let mut piped = Self { paths, ..Self::default() };
        let is_piped = |it: &&Document| names.iter().any(|name| name == it.source().name());
        for document in documents.iter().filter(is_piped) {
            piped.objects.push(match &document.resource {
                Resource::Task(it) => json!(it),
                Resource::Pipeline(it) => json!(it),
                Resource::StepAction(it) => json!(it),
                Resource::TaskRun(it) => json!(it),
                Resource::PipelineRun(it) => json!(it),
                Resource::ConfigMap(it) => json!(it),
                Resource::ServiceAccount(it) => json!(it),
                Resource::PersistentVolumeClaim(it) => json!(it),
                Resource::Secret(it) => {
                    let mut uses = it.metadata.annotations.clone().unwrap_or_default();
                    uses.retain(|key, _| key.starts_with(GROUP));
                    piped.secrets.insert(it.metadata.name().to_owned(), uses);
                    continue;
                }
                _ => continue,
            });
        }
        piped
    }

    /// For a command whose paths are replaced, and whose flags stay.
    pub(crate) fn replace_files(&mut self, new: Self) {
        *self = Self { params: std::mem::take(&mut self.params), ..new };
    }

    pub(super) fn capture_params(&mut self, path: &Path, given: &[Given]) {
        if is_pipe(path) {
            let values = BTreeMap::from_iter(given.iter().map(|it| (&it.name, &it.value)));
            self.params.insert(path.to_owned(), json!(values));
        }
    }

    /// Gives Secrets that have been given again their annotations back, and names the others.
    pub(crate) fn restore_secrets(&self, catalog: &mut Catalog) -> Vec<&String> {
        let mut missing = Vec::new();
        for (name, uses) in &self.secrets {
            match catalog.secrets.get_mut(name) {
                Some(it) => _ = it.metadata.annotations.get_or_insert_with(|| uses.clone()),
                None => missing.push(name),
            }
        }
        missing
    }
}
