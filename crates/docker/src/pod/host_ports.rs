//! Lets a pod reach chosen ports of this machine's loopback.
//!
//! The daemon may be on another machine, and even on this one its bridge does not lead to loopback.
//! So a container listens inside the pod, and its connections come here over its standard streams.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, thread};

use serde_json::json;
use tekrun_step::agent::{self, Reply, Tunnel};
use tokio::task::JoinSet;
use tokio_util::io::SyncIoBridge;

use crate::Daemon;
use crate::depot::daemons_fault;
use crate::error::{Result, cannot};
use crate::keeper::{DISK, Keeper, PROGRAMS};

/// Where the container listens. Nothing outside the pod reaches this, and the same ports of the
/// pod's 127.0.0.1 stay free.
pub(super) const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 213, 77, 2);

/// A server may never close its side of a connection.
const LONGEST_DRAIN: Duration = Duration::from_secs(5);

/// Dropping this ends the container and its connections.
pub(super) struct Forwarder {
    pub(super) id: String,
    tunnel: Arc<Tunnel>,
    _line: JoinSet<io::Result<()>>,
}

impl Forwarder {
    /// Returns once it listens in the keeper's network.
    pub(super) async fn start(
        daemon: &Daemon,
        keeper: &Keeper,
        ports: BTreeSet<u16>,
    ) -> Result<Self> {
        const ACTION: &str = "forward the ports of `--host-port`";
        let command = daemon.program().command(&Path::new(DISK).join(PROGRAMS), agent::FORWARD);
        let config = json!({
            "Image": daemon.program_image().await?, "Entrypoint": command,
            "HostConfig": {"NetworkMode": format!("container:{}", keeper.id)},
        });
        let (id, mut line) = daemon.launch(config).await.map_err(daemons_fault)?;
        let addresses: Vec<SocketAddr> = ports.iter().map(|&port| (ADDRESS, port).into()).collect();
        line.to.send(&addresses).await.map_err(cannot(ACTION))?;
        let listening: Reply<()> = line.from.receive().await.map_err(cannot(ACTION))?;
        listening.map_err(cannot(ACTION))?;

        let (to, from, line) = line.into_parts();
        let tunnel = Tunnel::new(SyncIoBridge::new(to.0));
        let input = SyncIoBridge::new(from.stream);
        let serving = tunnel.clone();
        let serve = move || serving.serve(input, move |port| connect(&ports, port));
        thread::Builder::new().spawn(serve).map_err(cannot(ACTION))?;
        Ok(Self { id, tunnel, _line: line })
    }

    /// Waits a while for what the pod's ended containers have sent, as the sandbox does.
    pub(super) async fn drain(&self) {
        let idle = async {
            while !self.tunnel.is_idle() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        let _ = tokio::time::timeout(LONGEST_DRAIN, idle).await;
    }
}

impl fmt::Debug for Forwarder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Forwarder").field("id", &self.id).finish_non_exhaustive()
    }
}

/// The port is checked here, since this side does not depend on what runs in the pod.
fn connect(allowed: &BTreeSet<u16>, port: u16) -> io::Result<TcpStream> {
    if !allowed.contains(&port) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    // A server that listens on `localhost` may have taken either address.
    let addresses: [SocketAddr; 2] =
        [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    TcpStream::connect(&addresses[..])
}
