//! The standard streams of the step program in a container.

use std::io;

use reqwest::Upgraded;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tekrun_step::agent;
use tokio::io::{
    AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter, DuplexStream, ReadHalf,
    WriteHalf,
};
use tokio::sync::watch;
use tokio::task::JoinSet;

const BUFFER: usize = 256 << 10;
/// More than a report with the largest results takes.
const LONGEST_MESSAGE: u64 = 64 << 20;
/// How much is kept of what the program complains of.
const COMPLAINT: usize = 1000;

/// Dropping this ends the program, and with it the container.
#[derive(Debug)]
pub(crate) struct Line {
    pub(crate) to: Mouth,
    pub(crate) from: Ear,
    _relay: JoinSet<io::Result<()>>,
}

#[derive(Debug)]
pub(crate) struct Mouth(pub(crate) BufWriter<WriteHalf<Upgraded>>);

#[derive(Debug)]
pub(crate) struct Ear {
    pub(crate) stream: BufReader<DuplexStream>,
    complaint: watch::Receiver<String>,
}

impl Line {
    pub(crate) fn new(connection: Upgraded) -> Self {
        let (from, to) = tokio::io::split(connection);
        let ((sink, output), (complaints, complaint)) =
            (tokio::io::duplex(BUFFER), watch::channel(String::new()));
        let mut relay = JoinSet::new();
        relay.spawn(separate(BufReader::with_capacity(BUFFER, from), sink, complaints));
        Self {
            to: Mouth(BufWriter::with_capacity(BUFFER, to)),
            from: Ear { stream: BufReader::with_capacity(BUFFER, output), complaint },
            _relay: relay,
        }
    }

    /// Both directions, and what must be kept for as long as they are used.
    pub(crate) fn into_parts(self) -> (Mouth, Ear, JoinSet<io::Result<()>>) {
        (self.to, self.from, self._relay)
    }
}

/// The daemon sends both output streams as frames, each with its stream's number and its length.
async fn separate(
    mut frames: BufReader<ReadHalf<Upgraded>>,
    mut output: DuplexStream,
    complaints: watch::Sender<String>,
) -> io::Result<()> {
    loop {
        let [stream, ..] = frames.read_u32().await?.to_be_bytes();
        let length = frames.read_u32().await?;
        let mut frame = (&mut frames).take(length.into());
        if stream == 1 {
            tokio::io::copy_buf(&mut frame, &mut output).await?;
        } else {
            let mut bytes = Vec::new();
            (&mut frame).take(COMPLAINT as u64).read_to_end(&mut bytes).await?;
            tokio::io::copy_buf(&mut frame, &mut tokio::io::sink()).await?;
            complaints.send_modify(|text| {
                text.push_str(&String::from_utf8_lossy(&bytes));
                text.truncate(text.floor_char_boundary(COMPLAINT));
            });
        }
    }
}

impl Mouth {
    pub(crate) async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.0.write_all(&agent::line(message)?).await?;
        self.0.flush().await
    }
}

impl Ear {
    pub(crate) async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        (&mut self.stream).take(LONGEST_MESSAGE).read_until(b'\n', &mut line).await?;
        agent::receive(&mut &line[..]).map_err(|error| self.explain(error))
    }

    /// The program's last words, or the loader's, say more than that the line has ended.
    pub(crate) fn explain(&self, error: io::Error) -> io::Error {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        match (self.complaint.borrow().trim(), error.kind()) {
            ("", BrokenPipe | ConnectionReset | UnexpectedEof) => {
                io::Error::other("the daemon has stopped, or has stopped a container of tekrun's")
            }
            ("", _) => error,
            (complaint, _) => io::Error::other(complaint.to_owned()),
        }
    }
}
