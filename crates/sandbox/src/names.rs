//! What every runtime writes alike into a pod's `/etc`.

use std::net::{IpAddr, Ipv4Addr};

use crate::{Dns, Error, PodSpec};

/// The files in `/etc` that a pod provides.
pub const FILES: [&str; 3] = ["hostname", "hosts", "resolv.conf"];

/// The name under which a pod reaches its [`PodSpec::host_ports`].
pub const HOST: &str = "host.tekrun.internal";

/// The line of `hosts` that gives [`HOST`] an address, if the pod has a use for it.
pub fn host_line(spec: &PodSpec, address: Ipv4Addr) -> Option<String> {
    (!spec.host_ports.is_empty()).then(|| format!("{address}\t{HOST}"))
}

/// Refuses a name or option that would add words or lines to those files.
pub fn check(spec: &PodSpec) -> Result<(), Error> {
    let aliases = spec.hosts.iter().flat_map(|(_, names)| names);
    let mut words =
        aliases.chain(&spec.dns.searches).chain(&spec.dns.options).chain([&spec.hostname]);
    match words.find(|word| word.contains(char::is_whitespace)) {
        Some(word) => {
            Err(Error::Config(format!("the name or DNS option {word:?} must be one word")))
        }
        None => Ok(()),
    }
}

/// Whether a line of `hosts`, or a name server, has an address that means the same in a pod.
pub fn is_reached_from_a_pod(line: &str) -> bool {
    let address = line.split_whitespace().next().and_then(|it| it.parse::<IpAddr>().ok());
    address.is_some_and(|it| it.is_ipv4() && !it.is_loopback() && !it.is_unspecified())
}

/// The words that follow `key`, on all its lines.
pub(crate) fn values(resolv_conf: &str, key: &str) -> Vec<String> {
    let lines = resolv_conf.lines().map(str::split_whitespace);
    let matching = lines.filter_map(|mut words| (words.next()? == key).then_some(words));
    let words = matching.flat_map(|words| words.take_while(|w| !w.starts_with(['#', ';'])));
    words.map(str::to_owned).collect()
}

/// A pod's settings, added to those that it inherits or in their place. `adapt` may change the
/// inherited name servers.
pub fn resolv_conf(dns: &Dns, inherited: &str, adapt: impl FnOnce(&mut Vec<String>)) -> String {
    let values = |key| if dns.replace { Vec::new() } else { values(inherited, key) };
    let mut servers = values("nameserver");
    if !dns.replace {
        adapt(&mut servers);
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

    #[test]
    fn settings_add_to_those_inherited_or_replace_them() {
        let servers = vec!["192.0.2.1".parse().unwrap()];
        let mut dns = Dns { servers, searches: vec!["b.test".into()], ..Dns::default() };
        let inherited = "# made\nnameserver 192.0.2.9 # ours\nsearch a.test\n";
        let added = "nameserver 192.0.2.9\nnameserver 192.0.2.1\nsearch a.test b.test\n";
        assert_eq!(resolv_conf(&dns, inherited, |_| {}), added);
        dns.replace = true;
        assert_eq!(resolv_conf(&dns, inherited, |_| {}), "nameserver 192.0.2.1\nsearch b.test\n");
    }
}
