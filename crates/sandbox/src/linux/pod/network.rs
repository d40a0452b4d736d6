//! A network of the pod's own, connected to this machine's by a helper program.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::mount::MountAttrFlags;
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};
use serde::{Deserialize, Serialize};

use super::names;
use crate::Network;
use crate::linux::failure::{Blame, Result};
use crate::linux::ids::Ids;
use crate::linux::sys;

// The helpers' own default, 10.0.2.0/24, would hide a subnet that many clouds and offices use.
const SUBNET: &str = "10.213.77.0/24";
const GATEWAY: &str = "10.213.77.2";
/// Where the helper passes queries on to this machine's first name server.
pub(super) const RESOLVER: Ipv4Addr = Ipv4Addr::new(10, 213, 77, 3);
pub(super) const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 213, 77, 100);
const INTERFACE: &CStr = c"eth0";
const TUN: &str = "/dev/net/tun";
const PATIENCE: Timespec = Timespec { tv_sec: 20, tv_nsec: 0 };

/// An installed helper.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Helper {
    Slirp(PathBuf),
    Pasta(PathBuf),
}

impl Helper {
    /// Those in `PATH`, the better first: slirp4netns starts sooner and needs no route.
    pub(crate) fn installed() -> Vec<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let find = |name: &str| {
            let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
            folders.map(|folder| folder.join(name)).find(|program| program.is_file())
        };
        let found = [find("slirp4netns").map(Self::Slirp), find("pasta").map(Self::Pasta)];
        found.into_iter().flatten().collect()
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Slirp(_) => "slirp4netns",
            Self::Pasta(_) => "pasta",
        }
    }

    /// A command that writes to its standard input, a pipe, once the network is ready.
    fn command(&self, namespace: &Path) -> Command {
        let (Self::Slirp(program) | Self::Pasta(program)) = self;
        let mut command = Command::new(program);
        let interface = INTERFACE.to_string_lossy();
        match self {
            Self::Slirp(_) => command
                .args(["--configure", "--mtu=65520", "--disable-host-loopback", "--ready-fd=0"])
                .args(["--enable-sandbox", "--enable-seccomp"])
                .args(["--cidr", SUBNET, "--netns-type=path"])
                .arg(namespace)
                .arg(&*interface),
            Self::Pasta(_) => command
                .args(["--config-net", "--foreground", "--quiet", "--ipv4-only", "--runas=0:0"])
                .args(["-t", "none", "-u", "none", "-T", "none", "-U", "none", "--no-map-gw"])
                .args(["--address", &ADDRESS.to_string(), "--netmask=24", "--gateway", GATEWAY])
                // With this, that server's answers seem to come from here even when asked directly.
                .args(names::needs_relay().then(|| format!("--dns-forward={RESOLVER}")))
                .args(["--ns-ifname", &interface])
                .args(routed_interface().map(|name| format!("--interface={name}")))
                .args(["--pid=/proc/self/fd/0", "--no-netns-quit", "--netns"])
                .arg(namespace),
        };
        command
    }
}

/// Where there is no default route pasta must be told an interface: that of the widest route.
fn routed_interface() -> Option<String> {
    let routes = fs::read_to_string("/proc/net/route").ok()?;
    let parse = |line: &str| {
        let mut fields = line.split_whitespace();
        let (name, mask) = (fields.next()?, u32::from_str_radix(fields.nth(6)?, 16).ok()?);
        Some((mask.count_ones(), name.to_owned()))
    };
    routes.lines().filter_map(parse).min_by_key(|(length, _)| *length).map(|(_, name)| name)
}

/// A helper at work on a new network.
struct Attempt {
    helper: &'static str,
    process: Child,
    ready: io::PipeReader,
    namespace: PathBuf,
    log: PathBuf,
}

impl Attempt {
    /// The helper stays in this PID namespace, and so ends with the pod.
    fn start(helper: &Helper, memory: &Path) -> io::Result<Self> {
        let namespace = memory.join(helper.name());
        let log = namespace.with_extension("log");
        sys::on_spare_thread(|| make_namespace(&namespace))?;
        let (ready, tell) = io::pipe()?;
        let mut command = helper.command(&namespace);
        command.stdin(tell).stdout(Stdio::null()).stderr(File::create(&log)?);
        let process = command.spawn().map_err(|error| {
            io::Error::other(format!("{} cannot be run: {error}", helper.name()))
        })?;
        Ok(Self { helper: helper.name(), process, ready, namespace, log })
    }

    fn await_ready(mut self) -> io::Result<Self> {
        let spoke = poll(&mut [PollFd::new(&self.ready, PollFlags::IN)], Some(&PATIENCE))? > 0;
        if spoke && self.ready.read(&mut [0; 32])? > 0 {
            return Ok(self);
        }
        self.process.kill()?;
        self.process.wait()?;
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let complaint = log.lines().rfind(|line| !line.is_empty() && !line.contains("syslog"));
        let complaint = complaint.unwrap_or("it gave no reason");
        Err(io::Error::other(format!("{} did not start ({complaint})", self.helper)))
    }
}

/// Moves the calling thread to a new network, and keeps that at `path`.
fn make_namespace(path: &Path) -> io::Result<()> {
    let open_tun = || {
        let tun = File::options().read(true).write(true).open(TUN);
        tun.map_err(|error| io::Error::other(format!("{TUN} cannot be opened: {error}")))
    };
    // A network takes a millisecond to make, so see first whether it could be connected.
    open_tun()?;
    sys::unshare(UnshareFlags::NEWNET)?;
    // A helper that made the interface itself would take tens of milliseconds to die.
    sys::make_tap(open_tun()?, INTERFACE)?;
    sys::raise_loopback()?;
    // As containerd does, so that a sidecar need not be root to listen on port 80.
    fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")?;
    File::create(path)?;
    sys::bind(Path::new("/proc/thread-self/ns/net"), path, MountAttrFlags::empty())
}

/// As containerd does, since the `ping` of newer images has no file capability.
pub(super) fn allow_ping(ids: &Ids) -> io::Result<()> {
    let last = ids.groups.size().saturating_sub(1).min(i32::MAX.cast_unsigned());
    fs::write("/proc/sys/net/ipv4/ping_group_range", format!("0 {last}"))
}

/// A network that is being set up while the supervisor does other things.
pub(super) struct Connecting<'a> {
    first: Option<io::Result<Attempt>>,
    others: &'a [Helper],
    memory: &'a Path,
}

pub(super) fn connect<'a>(helpers: &'a [Helper], memory: &'a Path) -> Connecting<'a> {
    let first = helpers.first().map(|helper| Attempt::start(helper, memory));
    Connecting { first, others: helpers.get(1..).unwrap_or_default(), memory }
}

impl Connecting<'_> {
    /// Moves this process to the first network that works, if one does.
    pub(super) fn finish(self) -> Result<Network> {
        let others = self.others.iter().map(|helper| Attempt::start(helper, self.memory));
        let mut reasons = Vec::new();
        for attempt in self.first.into_iter().chain(others) {
            match attempt.and_then(Attempt::await_ready) {
                Ok(attempt) => {
                    join(&attempt.namespace).or_broken("join the pod's network")?;
                    return Ok(Network::Own { helper: attempt.helper.to_owned() });
                }
                Err(reason) => reasons.push(reason.to_string()),
            }
        }
        reasons.dedup();
        if reasons.is_empty() {
            reasons.push("neither slirp4netns nor pasta is installed".to_owned());
        }
        Ok(Network::Fallback { reason: reasons.join(", and ") })
    }
}

fn join(namespace: &Path) -> io::Result<()> {
    let namespace = File::open(namespace)?;
    Ok(move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?)
}
