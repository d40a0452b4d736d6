//! How the sandbox's processes talk, over Unix sockets.
//!
//! A message is its length and then JSON. An order is one byte, perhaps with descriptors.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, Interest};

/// To a supervisor, with a socket and pipes for output, errors and perhaps input: start a container.
pub(crate) const START: u8 = b'c';
/// To a supervisor, with a socket and another for a terminal's master: start a container.
pub(crate) const START_IN_TERMINAL: u8 = b't';
/// To a supervisor, with a socket: send a new TCP socket over it.
pub(crate) const SOCKET: u8 = b's';
/// To a supervisor, with a socket: once all that the pod has sent has left its network, send the
/// device of its link over it, if it has one.
pub(crate) const FLUSH: u8 = b'f';
/// To a monitor, with a socket: run a probe. Its other orders are signal numbers.
pub(crate) const PROBE: u8 = 0;

const MOST_DESCRIPTORS: usize = 4;

fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(message)?;
    Ok([&(json.len() as u64).to_be_bytes(), json.as_slice()].concat())
}

/// Serde's own message could quote a Secret.
fn decode<T: DeserializeOwned>(json: &[u8]) -> io::Result<T> {
    serde_json::from_slice(json).map_err(|_| io::ErrorKind::InvalidData.into())
}

pub(crate) fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all(&encode(message)?)
}

pub(crate) fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let (mut length, mut json) = ([0; 8], Vec::new());
    socket.read_exact(&mut length)?;
    socket.take(u64::from_be_bytes(length)).read_to_end(&mut json)?;
    decode(&json)
}

pub(crate) fn send_order(socket: impl AsFd, order: u8, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    assert!(fds.is_empty() || control.push(SendAncillaryMessage::ScmRights(fds)));
    rustix::net::sendmsg(socket, &[IoSlice::new(&[order])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// The next order, or an error once the other side has hung up.
pub(crate) fn receive_order(socket: impl AsFd) -> io::Result<(u8, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut order = [0];
    let received = rustix::io::retry_on_intr(|| {
        let buffer = &mut [IoSliceMut::new(&mut order)];
        rustix::net::recvmsg(&socket, buffer, &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    if received.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let fds = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(fds) => Some(fds),
        _ => None,
    });
    Ok((order[0], fds.flatten().collect()))
}

pub(crate) fn send_descriptor(socket: impl AsFd, fd: BorrowedFd<'_>) -> io::Result<()> {
    send_order(socket, 0, &[fd])
}

pub(crate) fn receive_descriptor(socket: impl AsFd) -> io::Result<OwnedFd> {
    receive_order(socket)?.1.pop().ok_or_else(|| io::Error::other("no descriptor came"))
}

/// The caller's side.
pub(crate) mod asynchronous {
    use tokio::net::UnixStream;

    use super::*;

    /// The caller's end of a new socket, and the blocking end to give away.
    pub(crate) fn pair() -> io::Result<(UnixStream, OwnedFd)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        Ok((UnixStream::from_std(ours)?, theirs.into()))
    }

    /// Sends a message and waits for the answer.
    pub(crate) async fn ask<T: DeserializeOwned>(
        socket: &mut UnixStream,
        message: &impl Serialize,
    ) -> io::Result<T> {
        send(socket, message).await?;
        receive(socket).await
    }

    pub(crate) async fn send(socket: &mut UnixStream, message: &impl Serialize) -> io::Result<()> {
        socket.write_all(&encode(message)?).await
    }

    pub(crate) async fn receive<T: DeserializeOwned>(
        socket: &mut (impl AsyncRead + Unpin),
    ) -> io::Result<T> {
        let (length, mut json) = (socket.read_u64().await?, Vec::new());
        socket.take(length).read_to_end(&mut json).await?;
        decode(&json)
    }

    pub(crate) async fn send_order(
        socket: &UnixStream,
        order: u8,
        fds: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        socket.async_io(Interest::WRITABLE, || super::send_order(socket, order, fds)).await
    }

    pub(crate) async fn receive_descriptor(socket: &UnixStream) -> io::Result<OwnedFd> {
        socket.async_io(Interest::READABLE, || super::receive_descriptor(socket)).await
    }
}
