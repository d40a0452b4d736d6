//! The files that a run is made from. A resume reads them again and compares each task by itself,
//! so an edit to one is no edit of the code that tasks have passed on.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use tekrun_model::{Document, Resource};

use crate::args::RunArgs;

/// By paths with no links in them.
#[derive(Debug, Default)]
pub(crate) struct OwnFiles {
    files: HashSet<PathBuf>,
    secret_folders: HashSet<PathBuf>,
}

impl OwnFiles {
    pub(super) fn named_by(args: &RunArgs) -> Self {
        let resolve = |path: &PathBuf| path.canonicalize().ok();
        Self {
            files: args.input.param_files.iter().filter_map(resolve).collect(),
            secret_folders: args.secrets.iter().filter_map(|(_, path)| resolve(path)).collect(),
        }
    }

    /// Adds the files of Tekton's objects and of Secrets. Other manifests that a folder happens to
    /// hold are the project's code.
    pub(super) fn add<'a>(&mut self, documents: impl IntoIterator<Item = &'a Document>) {
        let is_own = |document: &&Document| {
            let resource = &document.resource;
            resource.definition().is_some()
                || matches!(
                    resource,
                    Resource::TaskRun(_) | Resource::PipelineRun(_) | Resource::Secret(_)
                )
        };
        let names = documents.into_iter().filter(is_own).map(|document| document.source().name());
        let names: HashSet<&str> = names.collect();
        self.files.extend(names.into_iter().flat_map(|name| Path::new(name).canonicalize()));
    }

    pub(crate) fn contains(&self, file: &Path) -> bool {
        self.files.contains(file)
            || file.parent().is_some_and(|folder| self.secret_folders.contains(folder))
    }
}
