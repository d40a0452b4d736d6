//! A pod's `/etc/hostname`, `/etc/hosts` and `/etc/resolv.conf`.
//!
//! The daemon's own would not do: it adds no name server to its list, and for a container with no
//! network it may not even name `localhost`.

use std::net::IpAddr;
use std::path::PathBuf;

use tekrun_sandbox::{Dns, Entry, PodSpec};
use tekrun_step::agent::{Reply, Request};

use super::Parts;
use crate::error::{Result, cannot};

pub(super) const FILES: [&str; 3] = ["hostname", "hosts", "resolv.conf"];

impl Parts {
    /// The folder with the [`FILES`].
    pub(super) fn names(&self) -> PathBuf {
        self.memory.join("etc")
    }

    pub(super) async fn write_names(&self) -> Result<()> {
        let ours = tokio::fs::read_to_string("/etc/hosts").await.unwrap_or_default();
        let texts = [
            format!("{}\n", self.spec.hostname),
            hosts(&self.spec, &self.keeper.read("/etc/hosts").await?, &ours),
            resolv_conf(&self.spec.dns, &self.keeper.read("/etc/resolv.conf").await?),
        ];
        let file = |text: String| Entry::File { bytes: text.into_bytes(), mode: 0o644 };
        let entries = FILES.into_iter().map(PathBuf::from).zip(texts.map(file)).collect();
        let made: Reply<()> = self.keeper.ask(Request::Fill(self.names(), 0o755, entries)).await?;
        made.map_err(cannot("write a task's /etc/hosts"))
    }
}

/// This machine's entries come last, so that a name which works here works in a step.
fn hosts(spec: &PodSpec, daemons: &str, ours: &str) -> String {
    let mut lines = vec!["127.0.0.1\tlocalhost".to_owned(), "::1\tlocalhost".to_owned()];
    lines.extend(spec.hosts.iter().map(|(ip, names)| format!("{ip}\t{}", names.join("\t"))));
    lines.extend(daemons.lines().map(str::to_owned));
    if !daemons.split_whitespace().any(|name| name == spec.hostname) {
        lines.push(format!("127.0.0.1\t{}", spec.hostname));
    }
    let is_elsewhere = |line: &&str| {
        let address = line.split_whitespace().next().and_then(|it| it.parse::<IpAddr>().ok());
        address.is_some_and(|it| it.is_ipv4() && !it.is_loopback() && !it.is_unspecified())
    };
    lines.extend(ours.lines().filter(is_elsewhere).map(str::to_owned));
    lines.join("\n") + "\n"
}

fn resolv_conf(dns: &Dns, daemons: &str) -> String {
    let inherited = |key: &'static str| {
        let lines = daemons.lines().filter(|_| !dns.replace).map(str::split_whitespace);
        lines.filter_map(move |mut words| (words.next()? == key).then_some(words)).flatten()
    };
    let servers = inherited("nameserver").map(str::to_owned);
    let servers = servers.chain(dns.servers.iter().map(IpAddr::to_string));
    let mut text: String = servers.map(|server| format!("nameserver {server}\n")).collect();
    for (key, added) in [("search", &dns.searches), ("options", &dns.options)] {
        let words = Vec::from_iter(inherited(key).chain(added.iter().map(String::as_str)));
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
    fn settings_add_to_the_daemons_or_replace_them() {
        let servers = vec!["192.0.2.1".parse().unwrap()];
        let mut dns = Dns { servers, searches: vec!["b.test".into()], ..Dns::default() };
        let daemons = "# made\nnameserver 192.0.2.9\nsearch a.test\n";
        let added = "nameserver 192.0.2.9\nnameserver 192.0.2.1\nsearch a.test b.test\n";
        assert_eq!(resolv_conf(&dns, daemons), added);
        dns.replace = true;
        assert_eq!(resolv_conf(&dns, daemons), "nameserver 192.0.2.1\nsearch b.test\n");
    }

    #[test]
    fn a_pod_knows_its_own_name_and_none_of_this_machines_loopback() {
        let spec = PodSpec { hostname: "pod".into(), ..PodSpec::default() };
        let text = hosts(&spec, "", "127.0.1.1 laptop\n192.0.2.7 git.test\n");
        assert_eq!(
            text,
            "127.0.0.1\tlocalhost\n::1\tlocalhost\n127.0.0.1\tpod\n192.0.2.7 git.test\n"
        );
        assert!(!hosts(&spec, "172.17.0.2 pod", "").contains("127.0.0.1\tpod"));
    }
}
