//! Finds what steps have done to a run's copy.

use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::manifest::{Record, Side};
use crate::tree::{self, Kind};
use crate::{Manifest, WorkingCopy, repository};

/// How many files and links differ between a copy and its manifest. What is in `.git` does not
/// count, as git writes there even when it is only asked for the status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changes {
    /// Those that only the copy has.
    pub added: usize,
    /// Those that have other contents or another mode.
    pub changed: usize,
    /// Those that only the manifest has.
    pub removed: usize,
}

fn files(manifest: &Manifest) -> impl Iterator<Item = (&Path, &Record)> {
    let records = manifest.records.iter().map(|(path, record)| (Path::new(path), record));
    records.filter(|(_, record)| record.kind != Kind::Folder)
}

impl WorkingCopy {
    /// Counts the changes outside the folders in `skipped`. This starts threads.
    pub fn changes(&self, manifest: &Manifest, skipped: &[PathBuf]) -> Changes {
        let recorded = files(manifest).count();
        let Ok(root) = self.open() else {
            return Changes { removed: recorded, ..Changes::default() };
        };
        let present = present_files(&root, skipped);
        let known = Vec::from_iter(present.iter().filter_map(|path| {
            Some((path, manifest.record(path).filter(|record| record.kind != Kind::Folder)?))
        }));
        let changed =
            known.par_iter().filter(|(path, record)| !record.describes(&root, path, Side::Copy));
        Changes {
            added: present.len() - known.len(),
            changed: changed.count(),
            removed: recorded - known.len(),
        }
    }

    /// Whether the user's files have given way to another checkout or to nothing, as the task that
    /// clones a pipeline's source does. As a rule this looks at only a few files.
    pub fn is_replaced(&self, manifest: &Manifest) -> bool {
        let head = manifest.checkouts.get(tree::top().as_os_str());
        let Ok(root) = self.open() else { return head.is_some() };
        let git_folder = Path::new(".git");
        if let Some(head) = head.filter(|_| repository::is_copy(&root, git_folder)) {
            return repository::has_checked_out_fetched_commit(&root, git_folder, head);
        }
        let is_about_git = head.is_some() || root.exists(git_folder);
        // `rm -r *` spares hidden files, so those prove nothing.
        let is_hidden = |path: &Path| path.as_os_str().as_encoded_bytes().starts_with(b".");
        let survives = |(path, record): (&Path, &Record)| {
            !is_hidden(path) && record.is_unwritten_in(&root, path)
        };
        is_about_git && !manifest.records.is_empty() && !files(manifest).any(survives)
    }
}

/// A folder that cannot be listed is taken for an empty one, as the counts are only for a summary.
fn present_files(root: &Dir, skipped: &[PathBuf]) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut unlisted = vec![PathBuf::new()];
    while let Some(folder) = unlisted.pop() {
        for child in tree::children(root, &folder).unwrap_or_default() {
            match child.kind {
                _ if tree::is_git_folder(&child.path) => {}
                Kind::Folder if skipped.contains(&child.path) => {}
                Kind::Folder => unlisted.push(child.path),
                _ => files.push(child.path),
            }
        }
    }
    files
}
