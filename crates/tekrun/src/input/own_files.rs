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

    /// Adds the files that hold Tekton's objects or Secrets, and no kind that a run has no use for.
    /// Other manifests that a folder happens to hold are the project's code.
    pub(super) fn add<'a>(&mut self, documents: impl IntoIterator<Item = &'a Document>) {
        let mut own = HashSet::new();
        let mut foreign = HashSet::new();
        for document in documents {
            let name = document.source().name();
            match document.resource {
                Resource::Other { .. } | Resource::NotAnObject => foreign.insert(name),
                Resource::ConfigMap(_)
                | Resource::ServiceAccount(_)
                | Resource::PersistentVolumeClaim(_) => continue,
                _ => own.insert(name),
            };
        }
        self.files.extend(own.difference(&foreign).flat_map(|name| Path::new(name).canonicalize()));
    }

    pub(crate) fn contains(&self, file: &Path) -> bool {
        self.files.contains(file)
            || file.parent().is_some_and(|folder| self.secret_folders.contains(folder))
    }
}
