//! The paths that a check was given.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use tekrun_model::Source;

use super::paths::{self, normal};
use crate::Error;
use crate::config::Config;

pub(crate) struct Scope {
    as_given: PathBuf,
    /// Absolute, and with no link in its folder.
    pub(crate) path: PathBuf,
    pub(crate) git_root: Option<PathBuf>,
    pub(crate) config: Config,
    /// What was read, if the path is `-`.
    pub(crate) input: Option<Vec<u8>>,
}

impl Scope {
    pub(crate) fn open(given: &Path) -> Result<Self, Error> {
        let unreadable = |error| Error::unreadable(given, &error);
        let (mut as_given, mut input) = (given.to_owned(), None);
        if given.as_os_str() == "-" {
            let mut stdin = io::stdin().take(Source::MAX_BYTES as u64 + 1);
            stdin.read_to_end(input.insert(Vec::new())).map_err(unreadable)?;
            as_given = "<stdin>".into();
        }
        let is_folder = input.is_none() && given.metadata().map_err(unreadable)?.is_dir();
        let name = as_given.file_name().filter(|_| !is_folder);
        let folder = name.and(as_given.parent()).unwrap_or(&as_given);
        let folder = Path::new(".").join(folder).canonicalize().map_err(unreadable)?;
        Ok(Self {
            path: name.map_or_else(|| folder.clone(), |name| folder.join(name)),
            git_root: folder.ancestors().find(|it| it.join(".git").exists()).map(Path::to_owned),
            config: Config::nearest(&folder)?,
            as_given,
            input,
        })
    }

    /// What the paths in Flux's and Argo CD's objects start from.
    pub(crate) fn root(&self) -> &Path {
        let folder = self.path.parent().filter(|_| !self.path.is_dir()).unwrap_or(&self.path);
        self.git_root.as_deref().unwrap_or(folder)
    }

    /// The files that git would not ignore. A folder that cannot be read is passed to `fault`.
    pub(super) fn walk(&self, mut fault: impl FnMut(ignore::Error)) -> Vec<PathBuf> {
        if !self.path.is_dir() {
            return vec![self.path.clone()];
        }
        let mut walk = WalkBuilder::new(&self.path);
        let is_in_git = self.git_root.is_some();
        walk.standard_filters(false).git_ignore(true).git_exclude(true);
        walk.parents(is_in_git).require_git(is_in_git).filter_entry(|it| it.file_name() != ".git");
        let entries = walk.build().filter_map(|entry| entry.map_err(&mut fault).ok());
        let is_file = |entry: &ignore::DirEntry| {
            let kind = entry.file_type();
            kind.is_some_and(|it| it.is_file() || (it.is_symlink() && entry.path().is_file()))
        };
        entries.filter(is_file).map(ignore::DirEntry::into_path).collect()
    }

    /// A file's name in reports.
    pub(super) fn name_of(&self, path: &Path) -> String {
        let reached = self.as_given.join(paths::relative(&self.path, path));
        normal(&reached).to_string_lossy().into_owned()
    }
}

/// The scope that holds a path, or else the nearest.
pub(crate) fn of<'a>(scopes: &'a [Scope], path: &Path) -> Option<&'a Scope> {
    let rank = |it: &&Scope| (path.starts_with(&it.path), paths::kinship(&it.path, path));
    scopes.iter().rev().max_by_key(rank)
}
