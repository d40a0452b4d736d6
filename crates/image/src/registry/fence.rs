//! The addresses that a client which acts for others must not reach: its own machine's, and those
//! at which clouds hand out a machine's credentials.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

/// The metadata services of Alibaba Cloud, Azure, AWS and Google Cloud that are not link-local.
const METADATA: [IpAddr; 5] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];
/// The prefix under which NAT64 reaches IPv4.
const TRANSLATED: [u16; 6] = [0x64, 0xff9b, 0, 0, 0, 0];

/// An address that is out of bounds.
#[derive(Debug, thiserror::Error)]
#[error("{0} is a loopback, link-local or metadata address, which is out of bounds")]
pub struct Barred(IpAddr);

fn is_barred(address: IpAddr) -> bool {
    let is_local = match address {
        IpAddr::V4(it) => it.is_link_local() || it.octets()[0] == 0,
        IpAddr::V6(it) => {
            let [.., a, b, c, d] = it.octets();
            let holds_v4 = it.to_ipv4().is_some() || it.segments().starts_with(&TRANSLATED);
            it.is_unicast_link_local() || (holds_v4 && is_barred(Ipv4Addr::new(a, b, c, d).into()))
        }
    };
    is_local || address.is_loopback() || address.is_multicast() || METADATA.contains(&address)
}

/// Judges a URL whose host is an address. A name is judged by [`Fence`], as it is looked up, so that
/// it cannot change between the judgement and the connection.
pub(super) fn admit(url: &Url) -> Result<(), Barred> {
    let address = url.host_str().and_then(|host| host.trim_matches(['[', ']']).parse().ok());
    address.filter(|it| is_barred(*it)).map_or(Ok(()), |it| Err(Barred(it)))
}

pub(super) struct Fence;

impl Resolve for Fence {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let (barred, open): (Vec<SocketAddr>, Vec<_>) =
                found.partition(|it| is_barred(it.ip()));
            match barred.first().filter(|_| open.is_empty()) {
                Some(address) => Err(Barred(address.ip()).into()),
                None => Ok(Box::new(open.into_iter()) as Addrs),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_judged_however_it_is_written() {
        let admits = |host: &str| admit(&format!("http://{host}/").parse().unwrap()).is_ok();
        let barred = "127.0.0.1 127.1 0x7f000001 2130706433 0 0.0.0.0 [::] [::1] 169.254.7.7 \
            0251.0376.7.7 [fe80::1] [::ffff:169.254.7.7] [::ffff:127.0.0.1] [64:ff9b::a9fe:707] \
            224.0.0.1 100.100.100.200 [fd00:ec2::254]";
        for host in barred.split_whitespace() {
            assert!(!admits(host), "{host}");
        }
        for host in
            "10.0.0.1 192.0.2.1 [2001:db8::1] [fd00::1] [64:ff9b::c000:201] a.test".split(' ')
        {
            assert!(admits(host), "{host}");
        }
    }
}
