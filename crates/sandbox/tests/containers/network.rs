//! A pod's network, in a made-up machine network that has no route out.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, RawFd};
use std::{env, fs, thread};

use rustix::thread::UnshareFlags;
use tekrun_sandbox::{ContainerSpec, Network, PodSpec};
use tokio::io::AsyncReadExt;

use crate::callers::isolate;
use crate::fixture::*;

crate::cases![
    containers_share_localhost_and_the_caller_reaches_it,
    names_resolve_wherever_the_resolver_is,
    the_machines_loopback_is_only_for_pods_on_its_network,
    pods_have_their_names,
    any_user_may_ping_in_a_network_of_the_pods_own,
];

pub(crate) const MACHINE: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

/// Moves this thread to a network with the address [`MACHINE`].
pub(crate) fn enter_made_up_network() {
    isolate(UnshareFlags::NEWNET);
    let control = UdpSocket::bind("0.0.0.0:0").unwrap();
    let flags = |flags: i32| (flags as i16).to_ne_bytes();
    let address = [&flags(libc::AF_INET)[..], &[0, 0], &MACHINE.octets()].concat();
    configure(control.as_raw_fd(), libc::SIOCSIFADDR, "lo:1", &address);
    configure(control.as_raw_fd(), libc::SIOCSIFFLAGS, "lo", &flags(libc::IFF_UP));
}

#[allow(unsafe_code, reason = "interfaces have no safe interface")]
fn configure(fd: RawFd, request: libc::c_ulong, name: &str, value: &[u8]) {
    let mut bytes = [0u8; size_of::<libc::ifreq>()];
    bytes[..name.len()].copy_from_slice(name.as_bytes());
    bytes[libc::IFNAMSIZ..][..value.len()].copy_from_slice(value);
    // SAFETY: each of these requests takes one `ifreq`.
    assert_eq!(unsafe { libc::ioctl(fd, request as _, bytes.as_mut_ptr()) }, 0);
}

fn greet(listener: &TcpListener) {
    listener.incoming().for_each(|stream| _ = stream.unwrap().write_all(b"hello"));
}

fn start_greeter(address: Ipv4Addr) {
    let listener = TcpListener::bind((address, 8080)).unwrap();
    thread::spawn(move || greet(&listener));
}

/// Greets whoever connects to the address in its argument.
pub(crate) fn serve() -> bool {
    let listener = TcpListener::bind(env::args().nth(1).unwrap()).unwrap();
    println!();
    greet(&listener);
    true
}

/// Prints the greeting from the address in its argument, if one comes.
pub(crate) fn fetch() -> bool {
    use std::net::ToSocketAddrs;
    let address = env::args().nth(1).unwrap().to_socket_addrs().unwrap().next().unwrap();
    let mut greeting = String::new();
    let stream = TcpStream::connect(address);
    let _ = stream.and_then(|mut stream| stream.read_to_string(&mut greeting));
    print!("{greeting}");
    true
}

fn program(role: &str, address: &str) -> ContainerSpec {
    sh(&format!("{}={role} /program {address}", crate::ROLE)).mounting("p", "/program", true)
}

async fn containers_share_localhost_and_the_caller_reaches_it(f: &Fixture) {
    enter_made_up_network();
    f.with(f.spec([("p", f.program_volume())]), async |pod| {
        assert!(matches!(pod.network(), Network::Own { .. }));
        let port = 80;
        assert!(pod.connect(port).await.is_err());
        let _server = start(pod, program("serve", &format!("0.0.0.0:{port}")).by(1000)).await;
        for host in ["127.0.0.1", "the-pod"] {
            assert_eq!(run(pod, program("fetch", &format!("{host}:{port}"))).await, "hello");
        }
        let mut greeting = String::new();
        pod.connect(port).await.unwrap().read_to_string(&mut greeting).await.unwrap();
        assert_eq!(greeting, "hello");
        assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
    })
    .await;
}

/// Answers every question for an IPv4 address with [`MACHINE`].
fn resolve(socket: &UdpSocket) {
    let mut buffer = [0; 512];
    while let Ok((length, asker)) = socket.recv_from(&mut buffer) {
        let mut reply = buffer[..length].to_vec();
        reply[2..4].copy_from_slice(&[0x81, 0x80]);
        if reply.ends_with(&[0, 1, 0, 1]) {
            reply[7] = 1;
            reply.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 9, 0, 4].iter().chain(&MACHINE.octets()));
        }
        socket.send_to(&reply, asker).unwrap();
    }
}

async fn names_resolve_wherever_the_resolver_is(f: &Fixture) {
    enter_made_up_network();
    start_greeter(MACHINE);
    let spec = f.spec([("p", f.program_volume())]);
    rustix::mount::mount_bind(f.folder("etc", &[]), "/etc").unwrap();
    for address in [Ipv4Addr::new(127, 0, 0, 53), MACHINE] {
        let resolver = UdpSocket::bind((address, 53)).unwrap();
        thread::spawn(move || resolve(&resolver));
        fs::write(f.path("etc/resolv.conf"), format!("nameserver {address}\n")).unwrap();
        f.with(spec.clone(), async |pod| {
            assert_eq!(run(pod, program("fetch", "service.test:8080")).await, "hello");
        })
        .await;
    }
}

async fn the_machines_loopback_is_only_for_pods_on_its_network(f: &Fixture) {
    enter_made_up_network();
    start_greeter(Ipv4Addr::LOCALHOST);
    let spec = f.spec([("p", f.program_volume())]);
    f.with(PodSpec { host_network: true, ..spec.clone() }, async |pod| {
        assert_eq!(pod.network(), &Network::Host);
        assert_eq!(run(pod, program("fetch", "127.0.0.1:8080")).await, "hello");
    })
    .await;
    f.with(PodSpec { may_share_network: true, ..spec }, async |pod| {
        for address in ["127.0.0.1:8080", "10.213.77.2:8080", "10.213.77.3:8080"] {
            assert_eq!(run(pod, program("fetch", address)).await, "", "{address}");
        }
    })
    .await;
}

async fn pods_have_their_names(f: &Fixture) {
    let mut spec = f.spec([]);
    spec.hosts.push((MACHINE.into(), vec!["one.test".into(), "two.test".into()]));
    (spec.dns.replace, spec.dns.servers) = (true, vec![MACHINE.into()]);
    f.with(spec, async |pod| {
        let script = "uname -n; cat /etc/hostname /etc/resolv.conf; grep two.test /etc/hosts";
        let expected = "the-pod\nthe-pod\nnameserver 192.0.2.1\n192.0.2.1\tone.test\ttwo.test\n";
        assert_eq!(run(pod, sh(script)).await, expected);
    })
    .await;
}

async fn any_user_may_ping_in_a_network_of_the_pods_own(f: &Fixture) {
    enter_made_up_network();
    f.with(f.spec([("p", f.program_volume())]), async |pod| {
        run(pod, program("ping", "").by(1000).and(|spec| spec.user.gid = Some(1000))).await;
    })
    .await;
}

/// Opens the socket that a `ping` without capabilities uses.
pub(crate) fn ping() -> bool {
    use rustix::net::{AddressFamily, SocketType, ipproto, socket};
    socket(AddressFamily::INET, SocketType::DGRAM, Some(ipproto::ICMP)).is_ok()
}
