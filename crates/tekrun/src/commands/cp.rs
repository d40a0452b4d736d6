//! `tekrun cp`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use tekrun_engine::{Run, resume};
use tekrun_local::{FolderBinding, Runtime, Store};
use tekrun_model::Metadata;
use tekrun_workspace::{Error, Export};

use super::invocation::recall_folders;
use super::shell;
use crate::args::{CpArgs, WorkspacePath};
use crate::exit::{Failure, Result};
use crate::notice::{Notice, quoted};
use crate::records::Records;
use crate::view::copies::place;
use crate::view::units::count;

pub(super) fn cp(args: &CpArgs) -> Result<()> {
    let WorkspacePath { workspace, path } = &args.source;
    let store = Store::open(&super::home()?)?;
    let found = store.find(&args.run)?;
    // A Secret's value may be a part of a claim's name or of a subPath.
    let run = Records::exact_family(&store, &found)?.into_iter().next().unwrap_or(found);
    let (claim, sub_path) = claim_of(&run, workspace)?;
    let (folders, claims) = recall_folders(&store, &shell::root(&store, run.clone())?)?;
    drop(store);

    let locate = |path: &Path| folders.locate(&claims, run.metadata().namespace(), &claim, path);
    let (volume, top) = locate(&sub_path);
    if !volume.is_dir() {
        return Err(gone(workspace).into());
    }
    // The path may lie in a folder of the user's that is bound further down, or hold some.
    let whole_path = sub_path.join(path);
    let mut destination = args.destination.clone();
    let (volume, top, path) = match locate(&whole_path) {
        (inner, rest) if inner != volume => {
            if rest.as_os_str().is_empty() && destination.is_dir() {
                destination.extend(path.file_name());
            }
            (inner, PathBuf::new(), rest)
        }
        _ => (volume, top, path.clone()),
    };
    for FolderBinding { sub_path, path, .. } in folders
        .of_claim(&claim)
        .map(|folder| &folder.binding)
        .filter(|binding| !binding.is_copied())
    {
        if sub_path.starts_with(&whole_path) && *sub_path != whole_path {
            let (place, folder) = (place(workspace, sub_path), path.display());
            Notice::note(format!("`{place}` is left out, as it is your own folder {folder}"))
                .print();
        }
    }
    // Only from inside the sandbox can the files of a container's other users be read. Where there
    // is no sandbox, the files are this user's anyway.
    let _sandbox = Runtime::native();
    let export = Export::plan(&volume, &top, &path, &destination);
    let export = export.map_err(|error| failure(error, workspace))?;
    review(&export, args.force)?;
    export.write().map_err(|error| failure(error, workspace))?;
    let files = count(export.file_count(), "file");
    Notice::note(format!("copied {files} to {}", export.destination().display())).print();
    Ok(())
}

/// The claim behind a workspace, and the workspace's path in it.
fn claim_of(run: &Run, workspace: &str) -> Result<(String, PathBuf), Notice> {
    let name = run.metadata().name();
    let Some(binding) = run.workspaces().iter().find(|binding| binding.name == workspace) else {
        let known = Vec::from_iter(run.workspaces().iter().map(|binding| &*binding.name));
        let message = format!("`{name}` has no workspace `{workspace}`");
        return Err(Notice::error(message).choosing_from(workspace, &known));
    };
    let claim = resume::bound_claims(run).remove(workspace).ok_or_else(|| {
        Notice::error(format!("the files of the workspace `{workspace}` ended with its pods"))
            .detail("only a claim or a folder of `-w` outlasts them")
            .help("bind it with a volumeClaimTemplate or with `-w`, and run again")
    })?;
    let filled_in = |text: &str| run.fill_in(text);
    Ok((filled_in(&claim.claim_name), filled_in(&binding.sub_path).into()))
}

fn gone(workspace: &str) -> Notice {
    Notice::error(format!("the workspace `{workspace}` has no files"))
        .detail("no step has used it, or it has been removed since")
        .detail(super::resume::copies_that_stay())
}

fn names(paths: &[PathBuf]) -> String {
    quoted(&Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())))
}

/// Refuses before anything is written, and tells of what will not be copied.
fn review(export: &Export, force: bool) -> Result<()> {
    let mut notices = Vec::new();
    if !export.obstacles.is_empty() {
        let message = format!(
            "these are not ordinary files, and are never replaced: {}",
            names(&export.obstacles)
        );
        notices.push(Notice::error(message).help("move those away, or choose another DEST"));
    }
    if !export.conflicts.is_empty() && !force {
        let message = format!("these exist and would be overwritten: {}", names(&export.conflicts));
        notices.push(Notice::error(message).help("pass `--force`, or choose another DEST"));
    }
    if !export.kept_repositories.is_empty() {
        let kept = names(&export.kept_repositories);
        notices.push(Notice::note(format!("git's own files are never overwritten: {kept}")));
    }
    if !export.special.is_empty() {
        let special = names(&export.special);
        notices
            .push(Notice::warning(format!("sockets, pipes and devices are left out: {special}")));
    }
    Failure::if_any_error(notices)
}

fn failure(error: Error, workspace: &str) -> Failure {
    let Error::Read { path, error } = error else {
        return Failure::broken(Notice::error(error.to_string()));
    };
    let path = path.display();
    Failure::from(Notice::error(match error.kind() {
        ErrorKind::NotFound => format!("the workspace `{workspace}` has no `{path}`"),
        // This refusal is not the system's, and so has no number.
        ErrorKind::PermissionDenied if error.raw_os_error().is_none() => {
            format!("a link in `{path}` leads out of the workspace `{workspace}`")
        }
        _ => format!("cannot read `{path}` in the workspace `{workspace}`: {error}"),
    }))
}
