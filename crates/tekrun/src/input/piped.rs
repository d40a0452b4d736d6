//! Input that cannot be read a second time: standard input, and pipes such as `<(kustomize build)`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tekrun_model::{Document, Metadata, Resource};

/// What the pipes held, for a resume. Of a Secret only the name is here.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Piped {
    /// As they were given.
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) objects: Vec<Value>,
    pub(crate) secrets: BTreeSet<String>,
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
                    piped.secrets.insert(it.metadata.name().to_owned());
                    continue;
                }
                _ => continue,
            });
        }
        piped
    }
}
