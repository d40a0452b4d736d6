//! A pod's `/etc/hostname`, `/etc/hosts` and `/etc/resolv.conf`.

use std::fs;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;

use super::{NAME_FILES, network};
use crate::linux::failure::{Blame, Result};
use crate::{Dns, Error, Network, PodSpec};

const RESOLV_CONF: &str = "/etc/resolv.conf";

pub(super) fn write(spec: &PodSpec, network: &Network, folder: &Path) -> Result<()> {
    let aliases = spec.hosts.iter().flat_map(|(_, names)| names);
    let mut words =
        aliases.chain(&spec.dns.searches).chain(&spec.dns.options).chain([&spec.hostname]);
    if let Some(word) = words.find(|word| word.contains(char::is_whitespace)) {
        return Err(Error::Config(format!("the name or DNS option {word:?} must be one word")));
    }
    let own = matches!(network, Network::Own { .. });
    let texts = [
        format!("{}\n", spec.hostname),
        hosts(spec, &read("/etc/hosts"), own),
        resolv_conf(&spec.dns, &read(RESOLV_CONF), own),
    ];
    let mut files = NAME_FILES.iter().zip(texts);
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
    let reachable = |line: &&str| {
        let address = line.split_whitespace().next().and_then(|word| word.parse().ok());
        address.is_some_and(|address| !own_network || is_reached_from_a_pod(address))
    };
    lines.extend(machines.lines().filter(reachable).map(str::to_owned));
    lines.join("\n") + "\n"
}

fn is_reached_from_a_pod(address: IpAddr) -> bool {
    address.is_ipv4() && !address.is_loopback() && !address.is_unspecified()
}

fn is_direct(server: &str) -> bool {
    server.parse().is_ok_and(is_reached_from_a_pod)
}

/// Whether a pod reaches this machine's first name server only through its helper.
pub(super) fn needs_relay() -> bool {
    first_needs_relay(&values(&read(RESOLV_CONF), "nameserver"))
}

fn first_needs_relay(servers: &[String]) -> bool {
    !servers.first().is_some_and(|server| is_direct(server))
}

/// To the C library a missing file is an empty one.
fn read(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The words that follow `key`, on all its lines.
fn values(resolv_conf: &str, key: &str) -> Vec<String> {
    let lines = resolv_conf.lines().map(str::split_whitespace);
    let matching = lines.filter_map(|mut words| (words.next()? == key).then_some(words));
    let words = matching.flat_map(|words| words.take_while(|w| !w.starts_with(['#', ';'])));
    words.map(str::to_owned).collect()
}

fn resolv_conf(dns: &Dns, machines: &str, own_network: bool) -> String {
    let values = |key| if dns.replace { Vec::new() } else { values(machines, key) };
    let mut servers = values("nameserver");
    if own_network && !dns.replace {
        let relay = first_needs_relay(&servers).then(|| network::RESOLVER.to_string());
        servers.retain(|server| is_direct(server));
        servers.splice(..0, relay);
    }
    servers.extend(dns.servers.iter().map(IpAddr::to_string));
    let mut text: String = servers.iter().map(|server| format!("nameserver {server}\n")).collect();
    let searches = [values("domain"), values("search"), dns.searches.clone()].concat();
    let options = [values("options"), dns.options.clone()].concat();
    for (key, words) in [("search", searches), ("options", options)] {
        if !words.is_empty() {
            text += &format!("{key} {}\n", words.join(" "));
        }
    }
    text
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
    fn settings_add_to_the_machines_or_replace_them() {
        let servers = vec!["192.0.2.1".parse().unwrap()];
        let mut dns = Dns { servers, searches: vec!["b.test".into()], ..Dns::default() };
        let machines = "nameserver 192.0.2.9\nsearch a.test\n";
        let added = "nameserver 192.0.2.9\nnameserver 192.0.2.1\nsearch a.test b.test\n";
        assert_eq!(resolv_conf(&dns, machines, true), added);
        dns.replace = true;
        assert_eq!(resolv_conf(&dns, machines, true), "nameserver 192.0.2.1\nsearch b.test\n");
    }

    #[test]
    fn the_machines_loopback_names_stay_out_of_a_network_of_its_own() {
        let machines = "127.0.1.1 laptop\n192.0.2.7 git.test\n";
        let text = hosts(&PodSpec::default(), machines, true);
        assert!(text.contains("git.test") && !text.contains("laptop"), "{text}");
        assert!(hosts(&PodSpec::default(), machines, false).contains("laptop"));
    }
}
