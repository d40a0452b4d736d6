//! A container's `/dev`, `/sys` and `/proc`.

use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::{fs, io};

use rustix::mount::MountAttrFlags as Attributes;

use super::paths::{Kind, Tree};
use crate::linux::sys;

const DEVICES: [&str; 6] = ["full", "null", "random", "tty", "urandom", "zero"];

const LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("ptmx", "pts/ptmx"),
    ("stderr", "/proc/self/fd/2"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
];

/// What the kubelet hides from a container, since it tells of the whole machine.
const MASKED: [&str; 12] = [
    "/proc/acpi",
    "/proc/asound",
    "/proc/interrupts",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/proc/timer_list",
    "/proc/timer_stats",
    "/sys/devices/virtual/powercap",
    "/sys/firmware",
];

/// What root could change the machine through, with no capability at all.
const READ_ONLY: [&str; 5] =
    ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];

const NO_PROGRAMS: Attributes = Attributes::MOUNT_ATTR_NOSUID.union(Attributes::MOUNT_ATTR_NOEXEC);
const INERT: Attributes = NO_PROGRAMS.union(Attributes::MOUNT_ATTR_NODEV);
const SEALED: Attributes = INERT.union(Attributes::MOUNT_ATTR_RDONLY);

/// Mounts `/dev` and `/sys`, and makes a place for `/proc`.
pub(super) fn mount(root: Tree<'_>, owner: u32, privileged: bool, shm: &Path) -> io::Result<()> {
    root.make(Path::new("/proc"), Kind::Folder)?;
    mount_dev(root, owner, privileged)?;
    root.mount(sys::clone_tree(sys::open_path(shm)?, INERT)?, "/dev/shm")?;
    mount_sys(root, if privileged { INERT } else { SEALED })
}

fn mount_dev(root: Tree<'_>, owner: u32, privileged: bool) -> io::Result<()> {
    let mut attributes = Attributes::MOUNT_ATTR_NOSUID;
    attributes.set(Attributes::MOUNT_ATTR_NODEV, !privileged);
    let options = [("mode", "755"), ("size", "64m"), ("uid", &owner.to_string())];
    let dev = sys::new_mount("tmpfs", &options, attributes)?;
    root.mount(&dev, "/dev")?;
    for (name, target) in LINKS {
        rustix::fs::symlinkat(target, &dev, name)?;
    }
    let names = if privileged { machines_devices()? } else { DEVICES.map(OsString::from).into() };
    for path in names.iter().map(|name| Path::new("/dev").join(name)) {
        // A device can be written through a read-only mount, but its owner and mode cannot.
        let attributes = NO_PROGRAMS | Attributes::MOUNT_ATTR_RDONLY;
        root.mount(sys::clone_tree(sys::open_path(&path)?, attributes)?, &path)?;
    }
    let terminals = [("ptmxmode", "666"), ("mode", "620")];
    root.mount(sys::new_mount("devpts", &terminals, NO_PROGRAMS)?, "/dev/pts")?;
    // A kernel may be built without message queues.
    sys::new_mount("mqueue", &[], INERT).map_or(Ok(()), |queues| root.mount(queues, "/dev/mqueue"))
}

/// All of this machine's `/dev` that a container has no version of its own for.
fn machines_devices() -> io::Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in fs::read_dir("/dev")? {
        let entry = entry?;
        let own =
            ["console", "mqueue", "ptmx", "pts", "shm"].iter().any(|&n| entry.file_name() == n);
        if !own && !entry.file_type()?.is_symlink() {
            names.push(entry.file_name());
        }
    }
    Ok(names)
}

fn mount_sys(root: Tree<'_>, attributes: Attributes) -> io::Result<()> {
    // A new sysfs takes rights over the network, which an ordinary user lacks over the machine's.
    let sysfs = sys::new_mount("sysfs", &[], attributes)
        .or_else(|_| sys::clone_tree(sys::open_path("/sys")?, SEALED))?;
    root.mount(sysfs, "/sys")?;
    // Runtimes read their limits here, and do without where the kernel has no such thing.
    match (sys::new_mount("cgroup2", &[], SEALED), root.find(Path::new("/sys/fs/cgroup"))) {
        (Ok(cgroup), Ok(place)) => sys::attach(cgroup, place),
        _ => Ok(()),
    }
}

/// Mounts `/proc` for the caller's PID namespace, and hides what a pod does not see.
pub(super) fn mount_proc(root: &OwnedFd, privileged: bool) -> io::Result<()> {
    let root = Tree::root(root.as_fd(), 0)?;
    root.mount(sys::new_mount("proc", &[], INERT)?, "/proc")?;
    if privileged {
        return Ok(());
    }
    let existing = |path: &&str| match root.find(Path::new(path)) {
        Err(rustix::io::Errno::NOENT) => None,
        found => Some(found),
    };
    for place in READ_ONLY.iter().filter_map(existing) {
        let place = place?;
        sys::attach(sys::clone_tree(&place, SEALED)?, place)?;
    }
    let null = sys::open_path("/dev/null")?;
    for place in MASKED.iter().filter_map(existing) {
        let place = place?;
        let mask = match Kind::of(&place)? {
            Kind::Folder => sys::new_mount("tmpfs", &[], SEALED)?,
            Kind::File => sys::clone_tree(&null, Attributes::MOUNT_ATTR_RDONLY)?,
        };
        sys::attach(mask, place)?;
    }
    Ok(())
}
