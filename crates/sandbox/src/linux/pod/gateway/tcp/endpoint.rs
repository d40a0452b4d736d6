//! The far end of one of the pod's TCP connections, as smoltcp plays it.
//!
//! smoltcp looks through all the sockets of an interface for each packet. So each connection has
//! an interface of its own, and thousands of them cost no more for a packet than one.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddrV4;
use std::rc::Rc;
use std::time::{Duration, Instant};

use smoltcp::iface::{Config, Interface, PollResult, SocketHandle, SocketSet};
use smoltcp::phy::{self, Checksum, DeviceCapabilities, Medium};
use smoltcp::socket::tcp::{Socket, SocketBuffer, State};
use smoltcp::time::Instant as Timestamp;
use smoltcp::wire::{HardwareAddress, TcpPacket};

use crate::linux::pod::gateway::link::{Link, Packet};

/// After this long in silence, either side is asked whether it is still there.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(60);
/// With the kernel's bookkeeping, a packet of this size still fits into an allocation of 64 KiB,
/// which one of the link's whole MTU would not.
const LARGEST_PACKET: usize = 63 << 10;

pub(super) struct Endpoint {
    link: Rc<Link>,
    interface: Interface,
    sockets: SocketSet<'static>,
    handle: SocketHandle,
    created: Instant,
}

impl Endpoint {
    fn closed(link: &Rc<Link>, buffer_size: usize) -> Self {
        let mut config = Config::new(HardwareAddress::Ip);
        config.random_seed = RandomState::new().hash_one(());
        let mut device = Device { link, incoming: None };
        let mut interface = Interface::new(config, &mut device, Timestamp::ZERO);
        interface.set_any_ip(true);

        let buffer = || SocketBuffer::new(vec![0; buffer_size]);
        let mut socket = Socket::new(buffer(), buffer());
        // The real peer has delayed what it wanted to, and a packet on this link costs little.
        socket.set_nagle_enabled(false);
        socket.set_ack_delay(None);
        socket.set_keep_alive(Some(KEEP_ALIVE.into()));
        let mut sockets = SocketSet::new(Vec::new());
        let handle = sockets.add(socket);
        Self { link: link.clone(), interface, sockets, handle, created: Instant::now() }
    }

    /// Answers a segment that belongs to no connection.
    pub(super) fn reset(link: &Rc<Link>, packet: Packet<'_>) {
        Self::closed(link, 0).receive(packet);
    }

    /// Takes a SYN, if it is a valid one. The first [`Endpoint::transmit`] answers it.
    pub(super) fn accept(
        link: &Rc<Link>,
        syn: Packet<'_>,
        address: SocketAddrV4,
        buffer_size: usize,
    ) -> Option<Self> {
        let mut endpoint = Self::closed(link, buffer_size);
        endpoint.socket().listen(address).ok()?;
        endpoint.receive(syn);
        (!endpoint.has_ended()).then_some(endpoint)
    }

    pub(super) fn socket(&mut self) -> &mut Socket<'static> {
        self.sockets.get_mut(self.handle)
    }

    /// Whether nothing more will come from the pod or go to it.
    pub(super) fn has_ended(&mut self) -> bool {
        // A reset during the handshake sends the socket back to listening.
        matches!(self.socket().state(), State::Closed | State::TimeWait | State::Listen)
    }

    /// Takes a packet that holds a whole TCP header.
    pub(super) fn receive(&mut self, mut packet: Packet<'_>) {
        let mut segment = TcpPacket::new_unchecked(packet.payload_mut());
        let data_length = segment.payload_mut().len();
        if segment.fin() && data_length > 0 {
            // smoltcp takes a FIN even if it has cut the data before it off at the window's edge,
            // which would lose those bytes. It does refuse a FIN that comes alone, after a gap.
            segment.set_fin(false);
            self.ingest(packet.as_ref());
            let mut segment = TcpPacket::new_unchecked(packet.payload_mut());
            segment.set_fin(true);
            segment.set_seq_number(segment.seq_number() + data_length);
            packet.set_total_len(packet.total_len() - data_length as u16);
        }
        self.ingest(packet.as_ref());
    }

    fn ingest(&mut self, packet: &[u8]) {
        let mut device = Device { link: &self.link, incoming: Some(packet) };
        self.interface.poll_ingress_single(self.now(), &mut device, &mut self.sockets);
    }

    /// Sends all that is due, and says how soon more will be if nothing else happens.
    pub(super) fn transmit(&mut self) -> Duration {
        let now = self.now();
        let mut device = Device { link: &self.link, incoming: None };
        while self.interface.poll_egress(now, &mut device, &mut self.sockets) != PollResult::None {}
        self.interface.poll_delay(now, &self.sockets).map_or(KEEP_ALIVE, Duration::from)
    }

    /// Resets the connection, or refuses it if the SYN has not been answered.
    pub(super) fn abort(&mut self) {
        self.socket().abort();
        self.transmit();
    }

    /// smoltcp's own clock is the wall clock, which may jump.
    fn now(&self) -> Timestamp {
        Timestamp::ZERO + self.created.elapsed().into()
    }
}

/// The link as smoltcp sees it, with at most one packet to be received.
struct Device<'a> {
    link: &'a Link,
    incoming: Option<&'a [u8]>,
}

struct Incoming<'a>(&'a [u8]);

impl phy::Device for Device<'_> {
    type RxToken<'a>
        = Incoming<'a>
    where
        Self: 'a;
    type TxToken<'a>
        = &'a Link
    where
        Self: 'a;

    fn receive(&mut self, _: Timestamp) -> Option<(Incoming<'_>, &Link)> {
        Some((Incoming(self.incoming.take()?), self.link))
    }

    fn transmit(&mut self, _: Timestamp) -> Option<&Link> {
        Some(self.link)
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ip;
        capabilities.max_transmission_unit = LARGEST_PACKET;
        capabilities.checksum.ipv4 = Checksum::Tx;
        capabilities.checksum.tcp = Checksum::Tx;
        capabilities
    }
}

impl phy::RxToken for Incoming<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

impl phy::TxToken for &Link {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, fill: F) -> R {
        self.send(length, fill)
    }
}
