//! A container's standard input, output and error.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use crate::linux::{terminal, wire};

/// What the caller has given for them.
pub(crate) enum Streams {
    /// No input, and these for output and error.
    Pipes([OwnedFd; 2]),
    /// The socket over which the caller wants the master of a new terminal.
    Terminal(OwnedFd),
    /// No input, and the output is discarded.
    Null,
}

impl Streams {
    pub(crate) fn of(order: u8, fds: Vec<OwnedFd>) -> io::Result<Self> {
        let streams = match order {
            wire::START => fds.try_into().map(Self::Pipes),
            _ => fds.try_into().map(|[socket]: [OwnedFd; 1]| Self::Terminal(socket)),
        };
        streams.map_err(|_| io::ErrorKind::InvalidInput.into())
    }

    /// What a child must keep in order to [`Streams::adopt`] these.
    pub(crate) fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        match self {
            Self::Pipes(pipes) => pipes.iter().map(AsFd::as_fd).collect(),
            Self::Terminal(socket) => vec![socket.as_fd()],
            Self::Null => Vec::new(),
        }
    }

    /// Makes them this process's, which is in the container as its user.
    pub(super) fn adopt(&self) -> io::Result<()> {
        let input = match self {
            Self::Terminal(caller) => terminal::adopt_new(caller.as_fd())?,
            // The container's own: through the machine's, root could change its mode.
            _ => File::options().read(true).write(true).open("/dev/null")?.into(),
        };
        let [output, error] = match self {
            Self::Pipes(pipes) => pipes.each_ref(),
            _ => [&input; 2],
        };
        rustix::stdio::dup2_stdin(&input)?;
        rustix::stdio::dup2_stdout(output)?;
        Ok(rustix::stdio::dup2_stderr(error)?)
    }
}
