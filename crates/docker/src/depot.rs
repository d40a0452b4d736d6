//! The two volumes in which a process keeps all its files in the daemon.
//!
//! Only recent daemons can mount a part of a volume, and none with Kubernetes' rules. So a part is
//! mounted by the path that it has on the daemon's machine.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use tekrun_sandbox::{Capacity, Error};

use crate::error::{Result, cannot};
use crate::folders::Folders;
use crate::keeper::{DISK, Keeper, MEMORY, PROGRAMS};
use crate::launch::bind;
use crate::{Daemon, api, removal};

#[derive(Debug)]
pub(crate) struct Depot {
    pub(crate) keeper: Keeper,
    pub(crate) folders: Folders,
    /// Why containers cannot have a network of their own with a way out, as a clause.
    pub(crate) no_bridge: Option<String>,
    pub(crate) capacity: Capacity,
    disk: PathBuf,
    memory: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Inspected {
    mounts: Vec<Mounted>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Mounted {
    source: PathBuf,
    destination: PathBuf,
}

/// No spec is to blame for what goes wrong with tekrun's own containers.
pub(crate) fn daemons_fault(error: Error) -> Error {
    Error::Daemon(error.to_string())
}

impl Depot {
    pub(crate) async fn open(daemon: &Daemon) -> Result<Self> {
        let (keeper, no_bridge) = match start(daemon, "default").await {
            Ok(keeper) => {
                // A line of headings, and one for each route.
                let has_route = keeper.read("/proc/net/route").await?.lines().count() > 1;
                (keeper, (!has_route).then(|| "the daemon has no bridge network".to_owned()))
            }
            Err(Error::Config(why)) => {
                let keeper = start(daemon, "none").await.map_err(daemons_fault)?;
                (keeper, Some(format!("the daemon's own network fails ({why})")))
            }
            Err(error) => return Err(error),
        };
        let inspected = daemon.api().get(&format!("/containers/{}/json", keeper.id)).await;
        let Inspected { mounts } = inspected.map_err(cannot("find tekrun's volumes"))?;
        let [disk, memory] = [DISK, MEMORY].map(|place| {
            let mount = mounts.iter().find(|mount| mount.destination == Path::new(place));
            let missing = || cannot("find tekrun's volumes")("the daemon does not list them");
            mount.map(|mount| mount.source.clone()).ok_or_else(missing)
        });
        let capacity =
            capacity(&keeper.read("/proc/stat").await?, &keeper.read("/proc/meminfo").await?);
        Ok(Self {
            keeper,
            folders: Folders::default(),
            no_bridge,
            capacity,
            disk: disk?,
            memory: memory?,
        })
    }

    /// The path on the daemon's machine of what a keeper has at `path`.
    pub(crate) fn locate(&self, path: &Path) -> PathBuf {
        let (volume, inside) = match path.strip_prefix(MEMORY) {
            Ok(inside) => (&self.memory, inside),
            Err(_) => (&self.disk, path.strip_prefix(DISK).unwrap_or(path)),
        };
        volume.iter().chain(inside).collect()
    }

    /// The mounts that give another keeper the same volumes.
    pub(crate) fn mounts(&self) -> Vec<Value> {
        vec![bind(&self.disk, DISK.as_ref(), false), bind(&self.memory, MEMORY.as_ref(), false)]
    }

    /// The mount that gives a container the step program.
    pub(crate) fn program_mount(&self, target: &Path) -> Value {
        bind(&self.disk.join(PROGRAMS), target, true)
    }
}

/// `stat` has a line for all processors and one for each, and `meminfo` starts with the kibibytes.
fn capacity(stat: &str, meminfo: &str) -> Capacity {
    let lines = stat.lines().filter(|line| line.starts_with("cpu")).count();
    let kibibytes = meminfo.split_whitespace().nth(1).and_then(|it| it.parse::<u64>().ok());
    Capacity { processors: lines.saturating_sub(1), memory: kibibytes.unwrap_or_default() << 10 }
}

/// The volume on disk has no name, so it goes with the keeper, and it starts with the step program
/// from the keeper's image. The other is emptied when the keeper ends.
async fn start(daemon: &Daemon, network: &str) -> Result<Keeper> {
    let name = removal::memory_volume(daemon.session());
    let options = json!({"type": "tmpfs", "device": "tmpfs"});
    let volume =
        json!({"Name": name, "Driver": "local", "DriverOpts": options, "Labels": daemon.labels()});
    let creation = api::send(daemon.api().post("/volumes/create", &[], &volume));
    daemon.to_its_end(creation).await?.map_err(cannot("make a volume in the daemon"))?;
    let host = json!({"NetworkMode": network, "Binds": [format!("{name}:{MEMORY}")]});
    Keeper::start(daemon, json!({"Volumes": {DISK: {}}, "HostConfig": host})).await
}
