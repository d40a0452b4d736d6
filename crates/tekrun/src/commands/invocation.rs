//! How a local run was asked for. This is stored beside it, and its work is made again from that.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use clap::Parser;
use serde::{Deserialize, Serialize};
use tekrun_engine::{Catalog, Run, resume};
use tekrun_local::{Claims, Store};
use tekrun_model::Metadata;
use tekrun_resolve::Workbench;

use super::cannot;
use crate::args::{Amendments, Cli, Command, RunArgs};
use crate::data;
use crate::exit::{Failure, Result};
use crate::input::{self, Folders, Piped, Work};
use crate::notice::{Notice, quoted};

/// The arguments are kept as they were typed, so a new flag of `run` needs nothing here.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Invocation {
    folder: OsString,
    arguments: Vec<OsString>,
    amendments: Amendments,
    piped: Piped,
    /// By UID, how many of its namesakes stood before each run in the files.
    ranks: BTreeMap<String, usize>,
}

/// A stored run, made again from its command and from its files as they are now.
pub(super) struct Recalled {
    pub(super) invocation: Invocation,
    pub(super) args: RunArgs,
    /// With its name and a new UID, and not yet linked to the stored one.
    pub(super) run: Run,
    pub(super) catalog: Arc<Catalog>,
    /// The folders of `-w`, which all exist.
    pub(super) folders: Folders,
    pub(super) references: Arc<Workbench>,
    pub(super) claims: Claims,
}

/// Whether two runs are written under one name, or one `generateName`.
fn are_namesakes(one: &Run, other: &Run) -> bool {
    let key = |run: &Run| {
        let metadata = run.metadata();
        let name = metadata.generate_name.clone().or(metadata.name.clone());
        (run.kind(), metadata.namespace().to_owned(), name)
    };
    key(one) == key(other)
}

impl Invocation {
    /// That of this process, which is a `tekrun run`.
    pub(super) fn current(work: &Work) -> Self {
        let rank = |(position, (run, _)): (usize, &(Run, _))| {
            let before = work.runs[..position].iter().filter(|(it, _)| are_namesakes(it, run));
            (run.metadata().uid().to_owned(), before.count())
        };
        Self {
            // A run needs no working folder if all its paths are absolute.
            folder: std::env::current_dir().unwrap_or_default().into(),
            arguments: std::env::args_os().collect(),
            amendments: Amendments::default(),
            piped: work.piped.clone(),
            ranks: work.runs.iter().enumerate().map(rank).collect(),
        }
    }

    pub(super) fn to_bytes(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).map_err(|error| cannot("record the command")(error.into()))
    }

    fn args(&self) -> Option<RunArgs> {
        let Command::Run(mut args) = Cli::try_parse_from(&self.arguments).ok()?.command else {
            return None;
        };
        self.amendments.apply(&mut args);
        Some(*args)
    }

    /// Reads the files from the command's own working folder, and gives back this one's.
    fn prepare(&self, args: &mut RunArgs) -> Result<Work> {
        let scratch = tempfile::tempdir().map_err(cannot("make a temporary folder"))?;
        if !self.piped.paths.is_empty() {
            let copy = scratch.path().join("piped.yaml");
            let documents =
                self.piped.objects.iter().map(|it| format!("---\n{}", data::to_json(it)));
            std::fs::write(&copy, String::from_iter(documents))
                .map_err(cannot("write a temporary file"))?;
            let pipes = args.paths.iter_mut().filter(|path| self.piped.paths.contains(path));
            pipes.for_each(|path| path.clone_from(&copy));
        }
        let (here, there) = (std::env::current_dir(), Path::new(&self.folder));
        // If it is gone, its relative paths must lead nowhere, and not to namesakes here.
        let entered =
            std::env::set_current_dir(there).or_else(|_| std::env::set_current_dir(&scratch));
        entered.map_err(cannot("change the working folder"))?;
        let work = input::prepare(args, None).inspect_err(|_| {
            Notice::note(format!("reading the run's files again, from {}", there.display()))
                .print();
        });
        let _ = here.and_then(std::env::set_current_dir);
        work
    }

    /// The run of `work` that stands for a stored one, which may have been renamed if it is alone.
    fn choose(&self, mut work: Work, stored: &Run) -> Result<(Run, Arc<Catalog>), Notice> {
        let rank = self.ranks.get(resume::lineage(stored.metadata())).copied().unwrap_or(0);
        let is_alone = self.ranks.len() == 1 && work.runs.len() == 1;
        let is_renamed = |run: &Run| {
            (run.kind(), run.metadata().namespace())
                == (stored.kind(), stored.metadata().namespace())
        };
        let fits = |run: &Run| are_namesakes(run, stored) || (is_alone && is_renamed(run));
        work.runs.retain(|(run, _)| fits(run));
        work.runs.into_iter().nth(rank).ok_or_else(|| {
            let (kind, name) = (stored.kind(), stored.metadata().name());
            Notice::error(format!("the files no longer hold the {kind} `{name}`"))
                .help("put it back, or start anew with `tekrun run`")
        })
    }
}

/// Gives the options, the catalog and the claims of a stored top-level run again, and prints any
/// warnings. Secrets are read anew. It changes nothing anywhere.
pub(super) fn recall(store: &Store, stored: &Run, amendments: Amendments) -> Result<Recalled> {
    let name = stored.metadata().name();
    let lost = || {
        Notice::error(format!("the command and the workspaces of `{name}` are gone"))
            .detail("they were removed, or another version of tekrun started the run")
            .help("start anew with `tekrun run`")
    };
    let (bytes, claims) = store.recall(stored)?.ok_or_else(lost)?;
    let mut invocation: Invocation = serde_json::from_slice(&bytes).map_err(|_| lost())?;
    let has_new_paths = !amendments.paths.is_empty();
    if has_new_paths {
        invocation.piped = Piped::default();
    }
    invocation.amendments.add(amendments).map_err(cannot("find the working folder"))?;
    let mut args = invocation.args().ok_or_else(lost)?;
    let mut work = invocation.prepare(&mut args)?;

    let (folders, piped) = (std::mem::take(&mut work.folders), std::mem::take(&mut work.piped));
    let references = work.references.clone();
    let (mut run, catalog) = invocation.choose(work, stored)?;
    if are_namesakes(&run, stored) {
        run.metadata_mut().name = Some(name.to_owned());
    }
    let secrets = invocation.piped.secrets.iter();
    let unread = Vec::from_iter(secrets.filter(|name| !catalog.secrets.contains_key(*name)));
    if !unread.is_empty() {
        let message =
            format!("these Secrets came through a pipe, and were not stored: {}", quoted(&unread));
        return Err(Notice::error(message)
            .help("pipe the files in again and add `-`, or use `--secret NAME=DIR`")
            .into());
    }
    if has_new_paths {
        invocation.piped = piped;
    }
    check_folders(&run, &folders)?;
    Ok(Recalled { invocation, args, run, catalog, folders, references, claims })
}

fn check_folders(run: &Run, folders: &Folders) -> Result<()> {
    let gone = resume::bound_claims(run).into_iter().filter_map(|(workspace, claim)| {
        let folder = folders.0.get(&claim.claim_name).filter(|folder| !folder.is_dir())?;
        Some(super::resume::gone(Some(&workspace), &format!("the folder {}", folder.display())))
    });
    Failure::if_any_error(gone.collect())
}
