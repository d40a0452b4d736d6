//! The folders of `-w`, and scratch folders.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use tekrun_local::{FolderBinding, Folders};
use tekrun_model::WorkspaceBinding;
use tekrun_model::kubernetes::{
    PersistentVolumeClaim, PersistentVolumeClaimSpec, PersistentVolumeClaimVolumeSource, Quantity,
    VolumeResourceRequirements,
};

use super::candidate::{Candidate, Origin, put, unknown_name};
use crate::args::FolderArg;
use crate::notice::Notice;
use crate::view::copies;

/// A folder's full path, with no links in it.
fn resolve(folder: &Path) -> io::Result<PathBuf> {
    let folder = match folder.canonicalize() {
        Ok(folder) if folder.is_dir() => folder,
        Ok(_) => return Err(io::ErrorKind::NotADirectory.into()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => missing(folder)?,
        Err(error) => return Err(error),
    };
    if folder.to_str().is_none() {
        let cause = format!("its full path, {folder:?}, is not UTF-8; rename that folder");
        return Err(io::Error::other(cause));
    }
    Ok(folder)
}

/// Where a folder will be once it is made.
fn missing(folder: &Path) -> io::Result<PathBuf> {
    let folder = std::path::absolute(folder)?;
    let broken = folder.ancestors().filter(|it| !it.exists()).find_map(|it| {
        let link = it.components().as_path();
        Some((link, link.read_link().ok()?))
    });
    if let Some((link, target)) = broken {
        let (link, target) = (link.display(), target.display());
        return Err(io::Error::other(format!(
            "{link} is a link to {target}, which does not exist"
        )));
    }
    // The path must be the same once the folder is there, as it tells folders apart.
    let resolved = folder
        .ancestors()
        .find_map(|above| Some(above.canonicalize().ok()?.join(folder.strip_prefix(above).ok()?)));
    Ok(resolved.unwrap_or(folder))
}

/// Binds each folder in every run that has its workspace. Of two for one place, the later wins.
pub(super) fn apply(
    given: &[FolderArg],
    candidates: &mut [Candidate<'_>],
    notices: &mut Vec<Notice>,
) -> Folders {
    candidates.iter_mut().for_each(bind_scratch);
    let (folders, claims) = claims(given, notices);
    for (name, claim) in claims {
        notices.extend(unknown_name(
            candidates,
            (&format!("-w {name}"), "workspace", &name),
            |interface| interface.workspaces.iter().map(String::as_str).collect(),
        ));
        candidates.iter_mut().for_each(|it| bind(it, &name, &claim));
    }
    folders
}

/// The folders, and the claim of each workspace. The same flags always give the same claims.
pub(crate) fn claims(
    given: &[FolderArg],
    notices: &mut Vec<Notice>,
) -> (Folders, BTreeMap<String, String>) {
    let by_place = BTreeMap::from_iter(given.iter().map(|arg| (&arg.place, arg)));
    let mut by_workspace: BTreeMap<&str, Vec<FolderBinding>> = BTreeMap::new();
    for FolderArg { place, folder, mode } in by_place.into_values() {
        let earlier = by_workspace.entry(&place.workspace).or_default();
        let binding = resolve(folder)
            .map_err(|error| format!("cannot use {}: {error}", folder.display()))
            .map(|path| FolderBinding { sub_path: place.path.clone(), path, mode: *mode })
            .and_then(|binding| fitting(binding, earlier));
        match binding {
            Ok(binding) => earlier.push(binding),
            Err(problem) => {
                let place = copies::place(&place.workspace, &place.path);
                notices.push(Notice::error(format!("-w {place}: {problem}")));
            }
        }
    }
    let mut folders = Folders::default();
    let claims = by_workspace
        .into_iter()
        .map(|(workspace, bindings)| (workspace.to_owned(), folders.bind(workspace, bindings)));
    let claims = claims.collect();
    (folders, claims)
}

/// Refuses a copy that would have to be made inside a folder of the user's.
fn fitting(binding: FolderBinding, earlier: &[FolderBinding]) -> Result<FolderBinding, String> {
    let mut around = earlier.iter().filter(|outer| binding.sub_path.starts_with(&outer.sub_path));
    match around.find(|outer| !outer.is_copied()).filter(|_| binding.is_copied()) {
        Some(outer) => Err(format!(
            "a copy cannot lie in {}, which steps write to; give both `:rw`, or neither",
            outer.path.display()
        )),
        None => Ok(binding),
    }
}

fn bind(candidate: &mut Candidate<'_>, name: &str, claim: &str) {
    if candidate.interface.as_ref().is_some_and(|it| it.workspaces.contains(name)) {
        let source =
            PersistentVolumeClaimVolumeSource { claim_name: claim.to_owned(), read_only: None };
        let binding = WorkspaceBinding {
            name: name.to_owned(),
            persistent_volume_claim: Some(source),
            ..WorkspaceBinding::default()
        };
        let index = put(candidate.run.workspaces_mut(), binding, |old| old.name == name);
        candidate.credit("workspaces", index, format!("-w {name}"));
    }
}

/// A claim template, since each task would get an `emptyDir` of its own.
fn bind_scratch(candidate: &mut Candidate<'_>) {
    let (Origin::Generated(_), Some(interface)) = (candidate.origin, &candidate.interface) else {
        return;
    };
    let requests = [("storage".to_owned(), Quantity("1Gi".to_owned()))];
    let spec = PersistentVolumeClaimSpec {
        access_modes: Some(vec!["ReadWriteOnce".to_owned()]),
        resources: Some(VolumeResourceRequirements {
            requests: Some(requests.into()),
            limits: None,
        }),
        ..PersistentVolumeClaimSpec::default()
    };
    let template = PersistentVolumeClaim { spec: Some(spec), ..PersistentVolumeClaim::default() };
    let scratch = interface.required_workspaces.iter().map(|name| WorkspaceBinding {
        name: name.clone(),
        volume_claim_template: Some(template.clone()),
        ..WorkspaceBinding::default()
    });
    candidate.run.workspaces_mut().extend(scratch);
}
