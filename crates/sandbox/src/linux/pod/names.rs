//! A pod's `/etc/hostname`, `/etc/hosts` and `/etc/resolv.conf`.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use super::network;
use crate::linux::failure::{Blame, Result};
use crate::names::{self, is_reached_from_a_pod, values};
use crate::{Dns, Network, PodSpec};

const RESOLV_CONF: &str = "/etc/resolv.conf";

pub(super) fn write(spec: &PodSpec, network: &Network, folder: &Path) -> Result<()> {
    names::check(spec)?;
    let own = matches!(network, Network::Own { .. });
    let texts = [
        format!("{}\n", spec.hostname),
        hosts(spec, &read("/etc/hosts"), own),
        resolv_conf(&spec.dns, &read(RESOLV_CONF), own),
    ];
    let mut files = names::FILES.iter().zip(texts);
    files.try_for_each(|(name, text)| fs::write(folder.join(name), text)).or_broken("write /etc")
}

/// The machine's own entries come last, so that a name which works here works in a step.
fn hosts(spec: &PodSpec, machines: &str, own_network: bool) -> String {
    let address = if own_network { network::ADDRESS } else { Ipv4Addr::LOCALHOST };
    let mut lines = vec![
        "127.0.0.1\tlocalhost".to_owned(),
        "::1\tlocalhost ip6-localhost ip6-loopback".to_owned(),
        format!("{address}\t{}", spec.hostname),
    ];
    lines.extend(spec.hosts.iter().map(|(ip, names)| format!("{ip}\t{}", names.join("\t"))));
    let reachable = |line: &&str| !own_network || is_reached_from_a_pod(line);
    lines.extend(machines.lines().filter(reachable).map(str::to_owned));
    lines.join("\n") + "\n"
}

/// Whether a pod reaches this machine's first name server only through its helper.
pub(super) fn needs_relay() -> bool {
    first_needs_relay(&values(&read(RESOLV_CONF), "nameserver"))
}

fn first_needs_relay(servers: &[String]) -> bool {
    !servers.first().is_some_and(|server| is_reached_from_a_pod(server))
}

/// To the C library a missing file is an empty one.
fn read(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn resolv_conf(dns: &Dns, machines: &str, own_network: bool) -> String {
    names::resolv_conf(dns, machines, |servers| {
        if own_network {
            let relay = first_needs_relay(servers).then(|| network::RESOLVER.to_string());
            servers.retain(|server| is_reached_from_a_pod(server));
            servers.splice(..0, relay);
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const STUB: &str = "# a\nnameserver 127.0.0.53\nnameserver 192.0.2.9 # b\noptions edns0\n";

    #[test]
    fn a_resolver_on_loopback_is_reached_through_the_helper() {
        let text = resolv_conf(&Dns::default(), STUB, true);
        assert_eq!(text, "nameserver 10.213.77.3\nnameserver 192.0.2.9\noptions edns0\n");
        assert!(resolv_conf(&Dns::default(), STUB, false).starts_with("nameserver 127.0.0.53\n"));
    }

    #[test]
    fn the_machines_loopback_names_stay_out_of_a_network_of_its_own() {
        let machines = "127.0.1.1 laptop\n192.0.2.7 git.test\n";
        let text = hosts(&PodSpec::default(), machines, true);
        assert!(text.contains("git.test") && !text.contains("laptop"), "{text}");
        assert!(hosts(&PodSpec::default(), machines, false).contains("laptop"));
    }
}
