//! A root made of this machine's programs and libraries.
//!
//! They are too large to send, so the daemon must be on this machine and have the very same ones.
//! That is tried, and never assumed.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Value, json};
use tekrun_sandbox::{Error, User, host};
use tekrun_step::agent::{Identity, Request};

use super::archive::{Layer, Tar};
use crate::Daemon;
use crate::error::{Result, blocking, cannot};
use crate::keeper::Keeper;
use crate::launch::bind;

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

/// The folders that are mounted. The others are links into `/usr`, or missing.
fn mounted() -> impl Iterator<Item = &'static Path> {
    host::PROGRAMS.iter().map(Path::new).filter(|it| it.is_dir() && link_into_usr(it).is_none())
}

fn link_into_usr(path: &Path) -> Option<PathBuf> {
    fs::read_link(path).ok().filter(|_| path.canonicalize().is_ok_and(|it| it.starts_with("/usr")))
}

/// Older daemons would leave the mounts below a folder writable.
fn mount(folder: &Path, target: &Path) -> Value {
    let mut mount = bind(folder, target, true);
    mount["BindOptions"] = json!({"NonRecursive": true});
    mount
}

impl Daemon {
    /// Fails unless containers can have this machine's programs and libraries.
    pub async fn check_host_image(&self) -> Result<()> {
        let check = async || match self.has_our_programs().await {
            Ok(true) => Ok(()),
            Ok(false) | Err(Error::Config(_)) => Err(Error::Config(format!(
                "tekrun.local/host is this machine's own programs, which {self} does not have; \
                 name an image in its place, as with `--image tekrun.local/host=debian`"
            ))),
            Err(error) => Err(error),
        };
        self.0.shares_programs.get_or_try_init(check).await.copied()
    }

    async fn has_our_programs(&self) -> Result<bool> {
        let depot = self.depot().await?;
        if fs::read_to_string(BOOT_ID).ok() != Some(depot.keeper.read(BOOT_ID).await?) {
            return Ok(false);
        }
        let mounts = Vec::from_iter(mounted().map(|it| mount(it, it)).chain(depot.mounts()));
        let settings = json!({"HostConfig": {"NetworkMode": "none", "Mounts": mounts}});
        let witness = Keeper::start(self, settings).await?;
        for folder in mounted() {
            let theirs = witness.ask::<Identity>(Request::Identify(folder.into())).await?;
            if theirs.ok() != folder.metadata().ok().map(|ours| Identity::from(&ours)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The image and the mounts of a container of this user's.
    pub(crate) async fn host_image(&self, user: &User) -> Result<(String, Vec<Value>)> {
        const WHAT: &str = "this machine's settings";
        self.check_host_image().await?;
        let ids = user.number().map(|uid| (uid, user.gid.unwrap_or_default()));
        let layer = blocking(move || Layer::build(|tar| fill(tar, ids))).await;
        let layer = layer.map_err(cannot(format!("read {WHAT}")))?;
        let image = self.provide(&layer.digest().to_string(), WHAT, || Ok(vec![layer])).await?;
        Ok((image, mounted().map(|it| mount(it, it)).collect()))
    }
}

/// All but the folders that are mounted.
fn fill(tar: &mut Tar<Vec<u8>>, ids: Option<(u32, u32)>) -> io::Result<()> {
    let uid = ids.unwrap_or_default().0;
    for (path, mode) in
        [("/etc", 0o755), ("/home", 0o755), ("/var", 0o755), ("/tmp", 0o1777), ("/var/tmp", 0o1777)]
    {
        tar.folder(path, mode, 0)?;
    }
    tar.folder(host::home(uid), 0o755, uid)?;
    let (passwd, group) = host::account_files(ids);
    for (name, text) in [("passwd", &*passwd), ("group", &group), ("nsswitch.conf", host::LOOKUPS)]
    {
        tar.file(Path::new("/etc").join(name), 0o644, text.as_bytes())?;
    }
    let shown = Vec::from_iter(host::shown()?.into_iter().filter(|path| path.exists()));
    let above = shown.iter().flat_map(|path| path.ancestors().skip(1));
    for folder in
        BTreeSet::from_iter(above.filter(|it| it.parent().is_some_and(|it| it.starts_with("/etc"))))
    {
        tar.folder(folder, 0o755, 0)?;
    }
    for path in &shown {
        match link_into_usr(path) {
            Some(target) => tar.link(path, &target)?,
            None if path.starts_with("/etc") => copy(tar, path)?,
            None => {}
        }
    }
    Ok(())
}

/// What is closed to this user is of no use to the machine's programs, and is left out.
fn copy(tar: &mut Tar<Vec<u8>>, path: &Path) -> io::Result<()> {
    let Ok(found) = path.metadata() else { return Ok(()) };
    let mode = found.permissions().mode() & 0o777;
    if found.is_file() {
        return fs::read(path).map_or(Ok(()), |bytes| tar.file(path, mode, &bytes));
    }
    let Ok(entries) = fs::read_dir(path) else { return Ok(()) };
    tar.folder(path, mode, 0)?;
    let mut paths = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
    paths.sort();
    paths.iter().try_for_each(|path| match fs::read_link(path) {
        Ok(target) => tar.link(path, &target),
        Err(_) => copy(tar, path),
    })
}
