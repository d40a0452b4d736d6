//! The files on disk, or as they would be with some of them changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tekrun_model::{Diagnostic, Source};
use tempfile::TempDir;

use super::file::{File, Format};
use super::scope::{self, Scope};

/// Files with other contents than on disk, and with `None` files that are absent.
pub(crate) type Overlay = BTreeMap<PathBuf, Option<Vec<u8>>>;

/// A file, or why it is no text.
pub(crate) type Opened = Result<Arc<File>, Unreadable>;

#[derive(Clone)]
pub(crate) enum Unreadable {
    Io(String),
    NotText(Diagnostic),
}

pub(crate) struct Files<'a> {
    pub(super) scopes: &'a [Scope],
    overlay: &'a Overlay,
    opened: Mutex<HashMap<PathBuf, Arc<OnceLock<Opened>>>>,
}

impl<'a> Files<'a> {
    pub(crate) fn new(scopes: &'a [Scope], overlay: &'a Overlay) -> Self {
        Self { scopes, overlay, opened: Mutex::default() }
    }

    /// The files within the scopes, each once.
    pub(super) fn list(&self, mut fault: impl FnMut(&Scope, ignore::Error)) -> BTreeSet<PathBuf> {
        let mut all = BTreeSet::new();
        self.scopes.iter().for_each(|scope| all.extend(scope.walk(|error| fault(scope, error))));
        for (path, content) in self.overlay.iter().filter(|(path, _)| self.is_in_scope(path)) {
            match content {
                Some(_) => all.insert(path.clone()),
                None => all.remove(path),
            };
        }
        all
    }

    pub(super) fn is_in_scope(&self, path: &Path) -> bool {
        self.scopes.iter().any(|scope| path.starts_with(&scope.path))
    }

    /// Whether it is one of the paths that were given.
    pub(super) fn is_named(&self, path: &Path) -> bool {
        self.scopes.iter().any(|scope| scope.path == path)
    }

    pub(super) fn is_file(&self, path: &Path) -> bool {
        self.overlay.get(path).map_or_else(|| path.is_file(), Option::is_some)
    }

    pub(super) fn name_of(&self, path: &Path) -> String {
        let scope = scope::of(self.scopes, path);
        scope.map_or_else(|| path.to_string_lossy().into_owned(), |it| it.name_of(path))
    }

    /// The start of a file.
    pub(super) fn read(&self, path: &Path, most: usize) -> io::Result<Vec<u8>> {
        let input = self.scopes.iter().find(|it| it.path == path).and_then(|it| it.input.as_ref());
        let mut bytes = Vec::new();
        match self.overlay.get(path).map(Option::as_ref).or(input.map(Some)) {
            Some(Some(content)) => content.as_slice().take(most as u64).read_to_end(&mut bytes)?,
            Some(None) => return Err(io::ErrorKind::NotFound.into()),
            None => fs::File::open(path)?.take(most as u64).read_to_end(&mut bytes)?,
        };
        Ok(bytes)
    }

    /// A file is read and parsed once.
    pub(super) fn open(&self, path: &Path) -> Opened {
        let mut opened = self.opened.lock();
        let cell = opened.entry(path.to_owned()).or_default().clone();
        drop(opened);
        let parse = || {
            let bytes = self.read(path, Source::MAX_BYTES + 1);
            let bytes = bytes.map_err(|error| Unreadable::Io(error.to_string()))?;
            if bytes.len() > Source::MAX_BYTES {
                return Err(Unreadable::Io(format!(
                    "it is larger than {} MiB",
                    Source::MAX_BYTES >> 20
                )));
            }
            let source = Source::new(self.name_of(path), bytes).map_err(Unreadable::NotText)?;
            Ok(Arc::new(File::new(path.into(), source, Format::of(path).unwrap_or(Format::Yaml))))
        };
        cell.get_or_init(parse).clone()
    }

    /// The path of each file that was opened, by its name in reports.
    pub(super) fn paths(&self) -> HashMap<String, PathBuf> {
        let opened = self.opened.lock();
        opened.keys().map(|path| (self.name_of(path), path.clone())).collect()
    }

    /// A tree in which another program sees these folders and files as this does, and `replaced`.
    pub(super) fn shadow(
        &self,
        folders: &BTreeSet<&Path>,
        files: &BTreeSet<&Path>,
        replaced: &[(PathBuf, String)],
    ) -> io::Result<Shadow> {
        let shadow = Shadow(tempfile::Builder::new().prefix("tekrun-").tempdir()?);
        let is_within = |path: &Path| path.ancestors().any(|it| folders.contains(it));
        let mut own: BTreeMap<&Path, Option<&[u8]>> = (self.overlay.iter())
            .filter(|(path, _)| files.contains(path.as_path()) || is_within(path))
            .map(|(path, content)| (path.as_path(), content.as_deref()))
            .collect();
        own.extend(replaced.iter().map(|(path, text)| (path.as_path(), Some(text.as_bytes()))));

        // Through a link, `..` would lead out of the shadow, so these are real folders.
        let parents = own.keys().chain(files).filter_map(|path| path.parent());
        let real: BTreeSet<&Path> =
            parents.chain(folders.iter().copied()).flat_map(Path::ancestors).collect();
        let mut linked: BTreeSet<PathBuf> = files.iter().map(|path| path.to_path_buf()).collect();
        for folder in &real {
            fs::create_dir_all(shadow.path(folder))?;
            let entries = is_within(folder).then(|| fs::read_dir(folder).ok()).flatten();
            linked.extend(entries.into_iter().flatten().flatten().map(|entry| entry.path()));
        }
        linked.retain(|path| !real.contains(path.as_path()) && !own.contains_key(path.as_path()));
        linked.iter().try_for_each(|path| std::os::unix::fs::symlink(path, shadow.path(path)))?;
        for (path, content) in own {
            content.map(|content| fs::write(shadow.path(path), content)).transpose()?;
        }
        Ok(shadow)
    }
}

/// A temporary stand-in for the root folder.
pub(super) struct Shadow(TempDir);

impl Shadow {
    pub(super) fn path(&self, real: &Path) -> PathBuf {
        self.0.path().join(real.strip_prefix("/").unwrap_or(real))
    }

    /// A program's words, with the real paths in them.
    pub(super) fn unmasked(&self, words: &str) -> String {
        words.replace(&*self.0.path().to_string_lossy(), "")
    }
}
