//! The files of Pipelines-as-Code: their variables, and the tasks that their annotations name.

pub(super) mod annotations;
mod checkout;
mod placeholders;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tekrun_engine::{Catalog, Run};
use tekrun_model::kubernetes::{ByteString, ObjectMeta, Secret};
use tekrun_model::yaml::Stream;
use tekrun_model::{Diagnostic, Source};

use self::checkout::Checkout;
use self::placeholders::Placeholder;
use crate::notice::Notice;

/// What the keys of its annotations start with.
const PREFIX: &str = "pipelinesascode.tekton.dev/";
const AUTH_VARIABLE: &str = "git_auth_secret";
/// What stands in for the Secret that Pipelines-as-Code makes for each run.
const AUTH_SECRET: &str = "pac-gitauth";
const AUTH_KEYS: [&str; 3] = [".gitconfig", ".git-credentials", "git-provider-token"];

/// Fills in the variables of the files that are read.
pub(super) struct Variables<'a> {
    given: &'a [(String, String)],
    /// By the folder of a file.
    checkouts: BTreeMap<PathBuf, Checkout>,
    /// The names that the files use.
    used: BTreeSet<String>,
    /// The first use of each that has no value.
    open: BTreeMap<String, Diagnostic>,
}

/// Whether a file is meant for Pipelines-as-Code.
pub(super) fn is_meant(path: &Path, source: &Source) -> bool {
    let is_in_folder = |path: PathBuf| path.iter().any(|name| name == ".tekton");
    source.text().contains(PREFIX) || std::path::absolute(path).is_ok_and(is_in_folder)
}

/// Pipelines-as-Code starts a run again and again, and so gives each a name of its own.
pub(super) fn free_name(run: &mut Run) {
    let metadata = run.metadata_mut();
    if metadata.annotations.iter().flatten().any(|(key, _)| key.starts_with(PREFIX))
        && let Some(name) = metadata.name.take()
    {
        metadata.generate_name.get_or_insert(name + "-");
    }
}

impl<'a> Variables<'a> {
    pub(super) fn new(given: &'a [(String, String)]) -> Self {
        Self { given, checkouts: BTreeMap::new(), used: BTreeSet::new(), open: BTreeMap::new() }
    }

    /// With `--var`, every file is taken to have variables.
    pub(super) fn are_given(&self) -> bool {
        !self.given.is_empty()
    }

    fn given(&self, name: &str) -> Option<String> {
        self.given.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.clone())
    }

    fn checkout(&mut self, file: &Path) -> &Checkout {
        let folder = file.parent().filter(|it| it.is_dir()).unwrap_or(Path::new("."));
        self.checkouts.entry(folder.to_owned()).or_insert_with(|| Checkout::around(folder))
    }

    /// The top of the repository that a file is in.
    pub(super) fn root(&mut self, file: &Path) -> PathBuf {
        self.checkout(file).root.clone()
    }

    /// Parses a file and fills its variables in. `path` tells the checkout.
    pub(super) fn parse(&mut self, path: &Path, source: &Source) -> Stream {
        placeholders::parse(source, |Placeholder { name, span, stands_alone }| {
            self.used.insert(name.to_owned());
            let value = self.given(name).or_else(|| match name {
                AUTH_VARIABLE => Some(AUTH_SECRET.to_owned()),
                _ => self.checkout(path).value(name),
            });
            // The others are as likely to be a script's own, such as those of a Go template.
            if value.is_none() && (stands_alone || checkout::is_standard(name)) {
                let message = format!("`{{{{ {name} }}}}` has no value, and stays as it is");
                let warning = Diagnostic::warning(source, span, message);
                let warning = warning.help(format!("give it one with `--var {name}=VALUE`"));
                self.open.entry(name.to_owned()).or_insert(warning);
            }
            value
        })
    }

    /// Adds a Secret with no login for `{{ git_auth_secret }}`, unless the user has given one.
    pub(super) fn provide_secret(&self, catalog: &mut Arc<Catalog>) {
        if self.used.contains(AUTH_VARIABLE) && self.given(AUTH_VARIABLE).is_none() {
            Arc::make_mut(catalog).secrets.entry(AUTH_SECRET.to_owned()).or_insert_with(|| {
                Secret {
                    metadata: ObjectMeta {
                        name: Some(AUTH_SECRET.to_owned()),
                        ..Default::default()
                    },
                    data: Some(AUTH_KEYS.map(|key| (key.to_owned(), ByteString::default())).into()),
                    ..Secret::default()
                }
            });
        }
    }

    /// The variables that have no value, and the values that have no variable.
    pub(super) fn misfits(&mut self) -> Vec<Notice> {
        let used = Vec::from_iter(self.used.iter().map(String::as_str));
        let idle =
            self.given.iter().filter(|(name, _)| !self.used.contains(name)).map(|(name, _)| {
                Notice::warning(format!("--var {name}: no file has `{{{{ {name} }}}}`"))
                    .choosing_from(name, &used)
            });
        std::mem::take(&mut self.open).into_values().map(Notice::from).chain(idle).collect()
    }
}
