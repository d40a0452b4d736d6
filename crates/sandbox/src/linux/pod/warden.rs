//! The process outside a pod that outlives it, to clean up.
//!
//! The caller's socket closes however the caller ends, `kill -9` included. The warden then kills
//! the pod's process 1, which makes the kernel end the rest and with them every mount.

use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::{fs, io};

use rustix::event::PollFlags;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open};
use rustix::thread::UnshareFlags;

use super::{Notice, Order, supervisor};
use crate::linux::failure::{Blame, Result};
use crate::linux::{cgroups, ownership, remove_tree, sys, wire};

/// The `argv[0]` by which this program knows that it was run for a pod.
pub(crate) const NAME: &str = "tekrun-pod";

/// If this process was started to run a pod, does that and exits. Call it first in `main`.
pub fn take_over() {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        std::process::exit(serve().is_err().into());
    }
}

fn serve() -> io::Result<()> {
    rustix::thread::set_name(c"tekrun-pod")?;
    // Were the caller to ask for this, a static program would have to fork, and copy its page tables.
    std::env::set_current_dir("/")?;
    sys::set_reaps_children(false);
    rustix::process::umask(0o022.into());
    let caller = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(fs::File::open("/dev/null")?)?;
    let outcome = run(&wire::receive(&caller)?, &caller);
    wire::send(&caller, &Notice::Ended(outcome))
}

fn run(order: &Order, caller: &UnixStream) -> Result<()> {
    let started = ownership::now();
    let scratch = &order.spec.scratch;
    let private = fs::Permissions::from_mode(0o700);
    let folder = fs::create_dir_all(scratch)
        .and_then(|()| {
            tempfile::Builder::new().prefix("pod-").permissions(private).tempdir_in(scratch)
        })
        .or_broken(format_args!("make a folder in {}", scratch.display()))?;
    let ran = supervise(order, folder.path(), caller);
    let handed_back = ownership::hand_back(order, started);
    let emptied = cgroups::remove(folder.path()).or_broken("remove the pod's cgroups");
    let removed = remove_tree(&folder.keep()).or_broken("remove the pod's folder");
    ran.and(handed_back).and(emptied).and(removed)
}

/// Returns once no process of the pod is left.
fn supervise(order: &Order, folder: &Path, caller: &UnixStream) -> Result<()> {
    let (complaints, theirs) = UnixStream::pair().or_broken("make a socket")?;
    sys::unshare(UnshareFlags::NEWPID).or_broken("make a PID namespace")?;
    let supervisor = sys::fork(&[caller.as_fd(), theirs.as_fd()], || {
        // Should the warden have died before this, the caller's hanging up still ends the pod.
        let outcome = sys::die_with_parent()
            .or_broken("tie the pod to its warden")
            .and_then(|()| supervisor::run(order, folder, caller));
        outcome.err().map_or(0, |error| wire::send(&theirs, &error).map_or(2, |()| 1))
    })
    .or_broken("start the pod's supervisor")?;
    drop(theirs);
    // A service manager asks every process to end at once, and this one has yet to clean up.
    sys::hold_termination();
    let watched = await_end(supervisor, caller);
    rustix::process::kill_process(supervisor, Signal::KILL).or_broken("kill the pod")?;
    sys::wait(supervisor).and(watched).or_broken("wait for the pod")?;
    wire::receive(&complaints).map_or(Ok(()), Err)
}

fn await_end(supervisor: Pid, caller: &UnixStream) -> io::Result<()> {
    let ended = pidfd_open(supervisor, PidfdFlags::empty())?;
    sys::first_is_ready([(caller.as_fd(), PollFlags::RDHUP), (ended.as_fd(), PollFlags::IN)])?;
    Ok(())
}
