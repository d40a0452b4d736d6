//! A pseudo-terminal that belongs to one container.
//!
//! The container makes it, on its own `/dev/pts`, and sends the master out. So it never holds a
//! terminal of the caller's, into which it could type.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::pty::OpenptFlags;
use rustix::termios::{InputModes, OptionalActions, Winsize};
use serde::{Deserialize, Serialize};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{sys, wire};

/// How many characters a terminal shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowSize {
    /// Its height.
    pub rows: u16,
    /// Its width.
    pub columns: u16,
}

impl WindowSize {
    fn set(self, terminal: impl AsFd) -> io::Result<()> {
        let size = Winsize { ws_row: self.rows, ws_col: self.columns, ws_xpixel: 0, ws_ypixel: 0 };
        Ok(rustix::termios::tcsetwinsize(terminal, size)?)
    }
}

/// The keyboard and screen of a container's terminal. Reading ends when the container has.
///
/// Cheap to clone, so that one task can read while another writes. When the last clone is dropped
/// the terminal hangs up, and the command gets `SIGHUP`.
#[derive(Clone, Debug)]
pub struct Terminal(Arc<AsyncFd<OwnedFd>>);

impl Terminal {
    /// Takes the master that [`adopt_new`] has sent.
    pub(super) async fn receive(container: &tokio::net::UnixStream) -> io::Result<Self> {
        let master = wire::asynchronous::receive_descriptor(container).await?;
        rustix::io::ioctl_fionbio(&master, true)?;
        Ok(Self(Arc::new(sys::register(master)?)))
    }

    /// Changes the size. If it differs, the program in the foreground gets `SIGWINCH`.
    pub fn resize(&self, size: WindowSize) -> io::Result<()> {
        size.set(&self.0)
    }
}

impl AsyncRead for Terminal {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            let mut readiness = ready!(self.0.poll_read_ready(context))?;
            match rustix::io::read(&self.0, buffer.initialize_unfilled()) {
                Err(Errno::AGAIN) => readiness.clear_ready(),
                // This is how a master says that its other side is closed.
                Err(Errno::IO) => return Poll::Ready(Ok(())),
                read => {
                    return Poll::Ready(
                        read.map(|count| buffer.advance(count)).map_err(Into::into),
                    );
                }
            }
        }
    }
}

impl AsyncWrite for Terminal {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            let mut readiness = ready!(self.0.poll_write_ready(context))?;
            match rustix::io::write(&self.0, bytes) {
                // It is full, and nothing is left that could empty it.
                Err(Errno::AGAIN) if readiness.ready().is_write_closed() => {
                    return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
                }
                Err(Errno::AGAIN) => readiness.clear_ready(),
                written => return Poll::Ready(Ok(written?)),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// A terminal has no end of input but the key for it, Ctrl-D.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// Makes a terminal of the size that the caller has sent, and sends its master back. It becomes
/// the controlling terminal of this process, which must lead a session, and belongs to its user.
pub(super) fn adopt_new(caller: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    let caller = UnixStream::from(caller.try_clone_to_owned()?);
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = rustix::fs::open("/dev/pts/ptmx", OFlags::from(flags), Mode::empty())?;
    rustix::pty::unlockpt(&master)?;
    let terminal = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
    rustix::process::ioctl_tiocsctty(&terminal)?;
    wire::receive::<WindowSize>(&caller)?.set(&terminal)?;
    // Without this, Backspace takes one byte off a character that has several.
    let mut settings = rustix::termios::tcgetattr(&terminal)?;
    settings.input_modes |= InputModes::IUTF8;
    rustix::termios::tcsetattr(&terminal, OptionalActions::Now, &settings)?;
    wire::send_descriptor(&caller, master.as_fd()).map(|()| terminal)
}
