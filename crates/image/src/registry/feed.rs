//! Hands a download to a thread that reads it as it comes.

use std::io::{self, BufRead, Read};

use bytes::{Buf, Bytes};
use tokio::sync::mpsc;

use super::Blob;
use crate::error::Fault;

/// How many pieces the download may be ahead of its reader.
const PIECES_AHEAD: usize = 16;

/// `start` must set its reader going at once. `advance` hears how many bytes have come.
pub(crate) async fn feed<T, Reading: Future<Output = Result<T, Fault>>>(
    mut blob: Blob<'_>,
    advance: impl Fn(u64),
    start: impl FnOnce(Incoming) -> Reading,
) -> Result<T, Fault> {
    let (sender, receiver) = mpsc::channel(PIECES_AHEAD);
    let reading = start(Incoming { receiver, piece: Bytes::new(), verified: false });
    while let Some(piece) = blob.next().await? {
        advance(blob.received());
        if sender.send(Some(piece)).await.is_err() {
            let outcome = reading.await;
            // Bytes that will not unpack are the registry's fault, if they are not the layer's own.
            while matches!(outcome, Err(Fault::Pull(_))) && blob.next().await?.is_some() {}
            return outcome;
        }
    }
    // If nobody listens any more, the outcome says why.
    let _ = sender.send(None).await;
    reading.await
}

/// The download, as its reader sees it. It ends cleanly only at `None`, which is sent
/// once the digest is verified; so a download that fails or is dropped can never be kept.
pub(crate) struct Incoming {
    receiver: mpsc::Receiver<Option<Bytes>>,
    piece: Bytes,
    verified: bool,
}

impl BufRead for Incoming {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.piece.is_empty() && !self.verified {
            match self.receiver.blocking_recv().ok_or(io::ErrorKind::BrokenPipe)? {
                Some(piece) => self.piece = piece,
                None => self.verified = true,
            }
        }
        Ok(&self.piece)
    }

    fn consume(&mut self, count: usize) {
        self.piece.advance(count);
    }
}

impl Read for Incoming {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
