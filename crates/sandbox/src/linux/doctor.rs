//! Trying out what pods need, to tell the user how this machine stands.

use std::path::Path;
use std::{fs, io};

use rustix::mount::MountFlags;

use super::overlay::{self, Changes};
use super::sandbox::Facts;
use super::{Sandbox, sys};
use crate::{Check, Network, PodSpec, Unavailable, Verdict};

const NAMESPACES: &str = "namespaces";

impl From<&Unavailable> for Check {
    fn from(cause: &Unavailable) -> Self {
        flawed(NAMESPACES, Verdict::Failure, cause.to_string(), &cause.remedy())
    }
}

fn sound(name: &'static str, finding: impl Into<String>) -> Check {
    Check { name, verdict: Verdict::Ok, finding: finding.into(), remedy: None }
}

fn flawed(name: &'static str, verdict: Verdict, finding: String, remedy: &str) -> Check {
    Check { name, verdict, finding, remedy: Some(remedy.to_owned()) }
}

pub(super) async fn checks(sandbox: &Sandbox, facts: &Facts, scratch: &Path) -> Vec<Check> {
    let how = if facts.rootless { "in a user namespace, without root" } else { "as root" };
    vec![
        sound(NAMESPACES, format!("containers run {how}")),
        ids(facts),
        overlay(scratch),
        network(sandbox, scratch).await,
        emulation(sandbox),
    ]
}

fn ids(facts: &Facts) -> Check {
    const NAME: &str = "users and groups";
    const REMEDY: &str = "install newuidmap (package uidmap or shadow-utils) and run \
        `sudo usermod --add-subuids FIRST-LAST --add-subgids FIRST-LAST $USER` with 65536 ids \
        that /etc/subuid and /etc/subgid give to nobody else";
    let ids = &facts.machine.ids;
    let count = ids.users.size().min(ids.groups.size());
    if ids.are_the_machines() {
        sound(NAME, "containers have every id")
    } else if ids.are_single() {
        let why = facts.one_id_because.as_deref().unwrap_or("this user namespace has no more");
        let finding =
            format!("containers have one id, so chown, su and fsGroup do not work: {why}");
        flawed(NAME, Verdict::Warning, finding, REMEDY)
    } else if count < 65536 {
        let finding = format!("containers have only {count} ids, and images use up to 65536");
        flawed(NAME, Verdict::Warning, finding, REMEDY)
    } else {
        sound(NAME, format!("containers have {count} ids"))
    }
}

fn overlay(scratch: &Path) -> Check {
    const NAME: &str = "overlay";
    const REMEDY: &str = "set TEKRUN_HOME to a writable folder on ext4, XFS or Btrfs";
    match try_overlay(scratch) {
        Ok(Changes::OnDisk) => sound(NAME, "works on the disk that holds the runs"),
        Ok(Changes::InMemory) => {
            let finding = "cannot write to the disk that holds the runs, so each container first \
                 copies its image, which is slower"
                .into();
            flawed(NAME, Verdict::Warning, finding, REMEDY)
        }
        Err(error) => flawed(
            NAME,
            Verdict::Failure,
            format!("fails in {}: {error}", scratch.display()),
            REMEDY,
        ),
    }
}

fn try_overlay(scratch: &Path) -> io::Result<Changes> {
    fs::create_dir_all(scratch)?;
    let folder = tempfile::tempdir_in(std::path::absolute(scratch)?)?;
    sys::on_spare_thread(|| {
        sys::unshare_mounts()?;
        Ok(overlay::mount(&[], folder.path(), MountFlags::empty())?.1)
    })
}

async fn network(sandbox: &Sandbox, scratch: &Path) -> Check {
    const NAME: &str = "network";
    let spec =
        PodSpec { scratch: scratch.into(), layer_copies: scratch.into(), ..PodSpec::default() };
    let tried = async {
        let pod = sandbox.start_pod(spec).await?;
        pod.shutdown().await.map(|()| pod.network().clone())
    };
    match tried.await {
        Ok(Network::Own { without_tap: Some(reason) }) => {
            sound(NAME, format!("each task has its own, over a veth pair, as {reason}"))
        }
        Ok(network) => match network.shortcoming() {
            None => sound(NAME, "each task has its own"),
            Some(finding) => {
                let remedy = format!(
                    "let this user open /dev/net/tun, run `sudo modprobe -a veth af_packet`, or {}",
                    Network::SHARING_REMEDY
                );
                flawed(NAME, Verdict::Warning, finding, &remedy)
            }
        },
        Err(error) => {
            Check { verdict: Verdict::Failure, ..sound(NAME, format!("no pod starts: {error}")) }
        }
    }
}

fn emulation(sandbox: &Sandbox) -> Check {
    const NAME: &str = "other platforms";
    let names: Vec<_> = sandbox.other_platforms().iter().map(ToString::to_string).collect();
    if names.is_empty() {
        sound(NAME, "none run here; the package qemu-user-static adds them")
    } else {
        sound(NAME, names.join(", "))
    }
}
