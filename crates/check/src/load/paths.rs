//! Paths as text, with no look at the disk.

use std::path::{Component, Path, PathBuf};

/// Without `.`, and with `..` only at the start.
pub(crate) fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() => drop(normal.pop()),
            Component::ParentDir if normal.has_root() => {}
            other => normal.push(other),
        }
    }
    normal
}

/// How many components two paths share.
pub(crate) fn kinship(one: &Path, other: &Path) -> usize {
    one.components().zip(other.components()).take_while(|(one, other)| one == other).count()
}

/// The first `length` components of a path, if it has that many.
pub(crate) fn prefix(path: &Path, length: usize) -> Option<&Path> {
    path.ancestors().nth(path.components().count().checked_sub(length)?)
}

/// The way from a folder to a path.
pub(crate) fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = kinship(from, to);
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(to.components().skip(shared)).collect()
}

/// Those of `all` that rank highest.
pub(crate) fn best<T, R: Ord>(all: impl IntoIterator<Item = T>, rank: impl Fn(&T) -> R) -> Vec<T> {
    let mut all: Vec<T> = all.into_iter().collect();
    let highest = all.iter().map(&rank).max();
    all.retain(|item| Some(rank(item)) == highest);
    all
}
