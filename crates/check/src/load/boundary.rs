//! The folders within which `check` reads and `fix` writes.
//!
//! A repository may be a stranger's, and must not lead tekrun to the user's other files.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

/// git's own files are not the repository's content, and its config may hold a login.
pub(super) const GIT_FOLDER: &str = ".git";

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("it leads outside the repository, or outside PATH where that is in none")]
pub(crate) struct Outside;

/// Absolute folders with no link in their paths.
pub(crate) struct Boundary(HashSet<PathBuf>);

impl Boundary {
    pub(super) fn new(roots: impl IntoIterator<Item = PathBuf>) -> Self {
        Self(roots.into_iter().collect())
    }

    /// An absolute path with its links followed. Its end need not exist, as an earlier commit has
    /// other files than the disk.
    pub(crate) fn resolve(&self, path: &Path) -> Result<PathBuf, Outside> {
        let mut existing =
            path.ancestors().filter_map(|start| Some((start, start.canonicalize().ok()?)));
        let (start, mut real) = existing.next().ok_or(Outside)?;
        real.extend(path.components().skip(start.components().count()));
        // Past a loop of links or a very long path, the kernel may open what could not be resolved.
        if start != path && real.exists() {
            return Err(Outside);
        }
        let root = real.ancestors().find(|folder| self.0.contains(*folder)).ok_or(Outside)?;
        let is_content = |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(GIT_FOLDER));
        let is_inside = real.components().skip(root.components().count()).all(is_content);
        is_inside.then_some(real).ok_or(Outside)
    }
}

/// The top of the git repository that holds a folder.
pub(super) fn git_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|ancestor| ancestor.join(GIT_FOLDER).exists())
}
