//! This machine's folders, each with a copy in the depot that all pods share.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io::{self, BufRead, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tekrun_mirror::{Mirror, Owners};
use tekrun_sandbox::FolderKind;
use tekrun_step::agent::{self, Reply, Request};

use crate::error::{Result, cannot};
use crate::keeper::{DISK, Keeper};

#[derive(Debug, Default)]
pub(crate) struct Folders(Mutex<HashMap<PathBuf, Arc<Folder>>>);

#[derive(Debug)]
pub(crate) struct Folder {
    /// Where it is on this machine.
    pub(crate) path: PathBuf,
    /// Where keepers have its copy.
    pub(crate) copy: PathBuf,
    pub(crate) kind: FolderKind,
    mirror: Mutex<Mirror>,
    /// Why the two differ for good: what could not be written is not sent again.
    damage: OnceLock<String>,
    /// Each running container that has to own it holds a clone.
    tenancy: Tenancy,
}

pub(crate) type Tenancy = Arc<()>;

impl Folders {
    /// A claim is made if it is missing. What lies in `own_folders` is no part of a user's folder.
    pub(crate) fn get(
        &self,
        path: &Path,
        kind: FolderKind,
        own_folders: &[PathBuf],
    ) -> io::Result<Arc<Folder>> {
        let mut known = self.0.lock();
        if kind == FolderKind::Claim && !path.exists() {
            fs::create_dir_all(path)?;
            fs::set_permissions(path, Permissions::from_mode(0o777))?;
        }
        let path = path.canonicalize()?;
        if let Some(folder) = known.get(&path) {
            return Ok(folder.clone());
        }
        let inside =
            |own: &PathBuf| Some(own.canonicalize().ok()?.strip_prefix(&path).ok()?.into());
        let owners = match kind {
            FolderKind::Claim if rustix::process::geteuid().is_root() => Owners::Real,
            FolderKind::Claim => Owners::Noted,
            FolderKind::Caller | FolderKind::Copy | FolderKind::HostPath => Owners::Personal,
        };
        let mirror = Mirror::open(&path, owners, own_folders.iter().filter_map(inside).collect())?;
        let copy = Path::new(DISK).join(format!("folder-{}", known.len()));
        let (mirror, (damage, tenancy)) = (Mutex::new(mirror), Default::default());
        let folder = Arc::new(Folder { path: path.clone(), copy, kind, mirror, damage, tenancy });
        Ok(known.entry(path).or_insert(folder).clone())
    }

    /// A warning, if this folder lies in another or around one.
    pub(crate) fn overlap(&self, folder: &Path) -> Option<String> {
        let known = self.0.lock();
        let (inner, outer) = (known.keys().filter(|other| *other != folder))
            .map(|other| (folder.max(other), folder.min(other)))
            .find(|(inner, outer)| inner.starts_with(outer))?;
        Some(format!(
            "{inner:?} lies in {outer:?}, but each has its own copy in the daemon, so only a later \
             task finds in one what was written to the other"
        ))
    }
}

impl Folder {
    /// Fails once any copying has, so that no other task takes the folder for whole.
    fn check(&self, copied: Reply<()>) -> Reply<()> {
        let damage = match copied {
            Ok(()) => self.damage.get(),
            Err(why) => Some(self.damage.get_or_init(|| why)),
        };
        damage.cloned().map_or(Ok(()), Err)
    }

    /// Brings the copy up to date, and gives a warning if something here cannot be read.
    pub(crate) async fn push(self: &Arc<Self>, depot: &Keeper) -> Result<Option<String>> {
        let folder = self.clone();
        let talk = move |mut to: &mut dyn Write, mut from: &mut dyn BufRead| {
            agent::send(&mut to, &Request::Receive(folder.copy.clone()))?;
            let unread = folder.mirror.lock().send(to)?;
            Ok((unread.check(), agent::receive::<Reply<()>>(&mut from)?))
        };
        let (read, written) = depot.converse(talk).await?;
        self.check(written).map_err(cannot(format!("copy {:?} into the daemon", self.path)))?;
        Ok(read
            .err()
            .map(|why| format!("steps do not get all of {:?}: cannot read {why}", self.path)))
    }

    /// Brings this machine's folder up to date.
    pub(crate) async fn pull(self: &Arc<Self>, depot: &Keeper) -> Result<()> {
        let folder = self.clone();
        let talk = move |mut to: &mut dyn Write, mut from: &mut dyn BufRead| {
            agent::send(&mut to, &Request::Send(folder.copy.clone()))?;
            let unwritten = folder.mirror.lock().receive(&mut from)?;
            let read: Reply<()> = agent::receive(&mut from)?;
            Ok(unwritten.check().map_err(|error| error.to_string()).and(read))
        };
        let copied = depot.converse(talk).await?;
        self.check(copied).map_err(cannot(format!("copy what steps wrote back to {:?}", self.path)))
    }

    /// Makes a user's folder that of a container's user, who acts on it in their place.
    ///
    /// Root, and a container that only reads, leave it to another user who is still at work there.
    pub(crate) async fn lend(
        &self,
        depot: &Keeper,
        (user, group): (u32, u32),
        writes: bool,
    ) -> Result<Option<Tenancy>> {
        let needs_it = writes && user != 0;
        let is_users = matches!(self.kind, FolderKind::Caller | FolderKind::Copy);
        if !is_users || !needs_it && Arc::strong_count(&self.tenancy) > 1 {
            return Ok(None);
        }
        let tenancy = needs_it.then(|| self.tenancy.clone());
        let given: Reply<()> = depot.ask(Request::Give(self.copy.clone(), user, group)).await?;
        given.map_err(cannot(format!("give the copy of {:?} to the user {user}", self.path)))?;
        Ok(tenancy)
    }
}
