//! `-w NAME=DIR`, and scratch folders.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tekrun_model::WorkspaceBinding;
use tekrun_model::kubernetes::{
    PersistentVolumeClaim, PersistentVolumeClaimSpec, PersistentVolumeClaimVolumeSource, Quantity,
    VolumeResourceRequirements,
};

use super::candidate::{Candidate, Origin, put, unknown_name};
use crate::notice::Notice;

/// The user's folders, each under the name of the claim that stands for it.
#[derive(Debug, Default)]
pub(crate) struct Folders(pub(crate) BTreeMap<String, PathBuf>);

impl Folders {
    /// Makes those that are missing, and says so.
    pub(crate) fn make(&self) -> Result<(), Notice> {
        for folder in self.0.values().filter(|folder| !folder.exists()) {
            let shown = folder.display();
            fs::create_dir_all(folder).map_err(|error| {
                Notice::error(format!("cannot make the folder {shown}: {error}"))
            })?;
            Notice::note(format!("made the folder {shown}")).print();
        }
        Ok(())
    }

    fn claim_for(&mut self, folder: &Path) -> io::Result<String> {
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
        let known = self.0.iter().find(|(_, known)| **known == folder).map(|(it, _)| it.clone());
        let claim = known.unwrap_or_else(|| format!("tekrun-folder-{}", self.0.len() + 1));
        self.0.insert(claim.clone(), folder);
        Ok(claim)
    }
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
    Ok(folder)
}

/// Binds each folder in every run that has its workspace. Of two for one name, the later wins.
pub(super) fn apply(
    given: &[(String, PathBuf)],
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
pub(super) fn claims(
    given: &[(String, PathBuf)],
    notices: &mut Vec<Notice>,
) -> (Folders, BTreeMap<String, String>) {
    let (mut folders, mut claims) = (Folders::default(), BTreeMap::new());
    for (name, folder) in BTreeMap::from_iter(given.iter().cloned()) {
        match folders.claim_for(&folder) {
            Ok(claim) => drop(claims.insert(name, claim)),
            Err(error) => notices.push(Notice::error(format!(
                "-w {name}: cannot use {}: {error}",
                folder.display()
            ))),
        }
    }
    (folders, claims)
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
