//! Making a pod's volumes, inside the depot's.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tekrun_sandbox::{ContainerSpec, FolderKind, Volume};
use tekrun_step::agent::{Found, Reply, Request};

use super::Parts;
use crate::error::{Result, cannot, refused};
use crate::folders::Folder;

/// Where a volume's files are.
#[derive(Debug)]
pub(super) enum Source {
    /// In a folder of the pod's own, by its path in a keeper.
    Own(PathBuf),
    /// In the copy of a folder of this machine's.
    Copy(Arc<Folder>),
    /// At a path on the daemon's machine.
    Node(PathBuf),
}

impl Source {
    pub(super) fn folder(&self) -> Option<&Arc<Folder>> {
        if let Self::Copy(folder) = self { Some(folder) } else { None }
    }

    /// Where a keeper has it, if it does.
    pub(super) fn kept(&self) -> Option<&Path> {
        match self {
            Self::Own(path) => Some(path),
            Self::Copy(folder) => Some(&folder.copy),
            Self::Node(_) => None,
        }
    }
}

impl Parts {
    pub(super) async fn make_volumes(&mut self) -> Result<()> {
        for (index, (name, volume)) in
            std::mem::take(&mut self.spec.volumes).into_iter().enumerate()
        {
            let source = self.make_volume(index, &name, volume).await?;
            // Files that a pod is given, such as a Secret's, become readable but not writable.
            let shared = match &source {
                Source::Own(path) => Some((path, 0o440)),
                Source::Copy(it) if it.kind == FolderKind::Claim => Some((&it.copy, 0o660)),
                Source::Copy(_) | Source::Node(_) => None,
            };
            if let Some((group, (path, access))) = self.spec.fs_group.zip(shared) {
                let done: Reply<()> =
                    self.keeper.ask(Request::Share(path.clone(), group, access)).await?;
                done.map_err(refused(format!("apply fsGroup to the volume {name}")))?;
            }
            self.volumes.insert(name, source);
        }
        for (volume, path) in &self.spec.early_folders {
            if let Some(volume) = self.volumes.get(volume).and_then(Source::kept) {
                // The container that needs it tries again, and says what is wrong.
                let _ = self.provide(volume, path, false, None).await?;
            }
        }
        Ok(())
    }

    async fn make_volume(&mut self, index: usize, name: &str, volume: Volume) -> Result<Source> {
        match volume {
            Volume::Empty { in_memory, entries } => {
                let (home, mode) =
                    if in_memory { (&self.memory, 0o1777) } else { (&self.disk, 0o777) };
                let path = home.join(format!("volume-{index}"));
                let made: Reply<()> =
                    self.keeper.ask(Request::Fill(path.clone(), mode, entries)).await?;
                made.map_err(refused(format!("make the volume {name}")))?;
                Ok(Source::Own(path))
            }
            Volume::Folder { path, kind: FolderKind::HostPath } => Ok(Source::Node(path)),
            Volume::Folder { path, kind } => {
                let depot = self.daemon.depot().await?;
                let folder = depot.folders.get(&path, kind, &self.spec.own_folders);
                let folder =
                    folder.map_err(cannot(format!("use {path:?} as the volume {name}")))?;
                self.warnings.extend(depot.folders.overlap(&folder.path));
                self.warnings.extend(folder.push(&depot.keeper).await?);
                Ok(Source::Copy(folder))
            }
        }
    }

    /// Makes whatever is missing of a path in a volume; see [`Request::Provide`].
    pub(super) async fn provide(
        &self,
        volume: &Path,
        path: &Path,
        is_file: bool,
        user: Option<u32>,
    ) -> Result<Reply<Found>> {
        let (volume, path) = (volume.to_owned(), path.to_owned());
        self.keeper.ask(Request::Provide { volume, path, is_file, user }).await
    }

    /// The folders of this machine's that a container mounts, and whether it may write each.
    pub(super) fn folders_of(&self, container: &ContainerSpec) -> Vec<(&Arc<Folder>, bool)> {
        let used = self.volumes.iter().filter_map(|(name, source)| {
            let mounts = container.mounts.iter().filter(|it| it.volume == *name);
            Some((source.folder()?, mounts.map(|it| !it.read_only).max()?))
        });
        used.collect()
    }
}
