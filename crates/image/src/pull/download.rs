//! Downloads a layer once, however many pulls and processes want it, and unpacks it as it comes.

use std::io::{self, BufRead, Read};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::sync::mpsc;

use super::Pull;
use crate::Progress;
use crate::cache::Lock;
use crate::error::Fault;
use crate::layer::{self, LooseEnds};
use crate::manifest::Layer;
use crate::registry::{Blob, Repository};

/// How many pieces the download may be ahead of the unpacking.
const PIECES_AHEAD: usize = 16;
/// A thread that waits for a file lock cannot be cancelled, so the lock is polled.
const LOCK_POLL: Duration = Duration::from_millis(25);

pub(super) async fn layer(
    pull: &Pull<'_>,
    repository: &Repository<'_>,
    layer: &Layer,
) -> Result<LooseEnds, Fault> {
    // Taken in this order, only the few pulls that have a slot have a file open.
    let _turn = pull.downloads.turns.take(&layer.diff_id).await;
    let _slot = pull.downloads.slots.acquire().await;
    let lock = lock(pull, layer).await?;
    if let Some(loose_ends) = pull.cached_layer(layer).await? {
        return Ok(loose_ends);
    }

    let digest = || layer.digest.clone();
    (pull.report)(Progress::LayerStarted { digest: digest(), size: layer.size });
    let mut blob = Blob::open(repository, layer).await?;
    let (sender, receiver) = mpsc::channel(PIECES_AHEAD);
    let mut unpacking = std::pin::pin!(unpack(pull, layer.clone(), receiver, lock));

    while let Some(piece) = blob.next().await? {
        (pull.report)(Progress::LayerAdvanced { digest: digest(), received: blob.received() });
        if sender.send(Some(piece)).await.is_err() {
            let outcome = unpacking.as_mut().await;
            // Bytes that will not unpack are the registry's fault, if they are not the layer's own.
            while matches!(outcome, Err(Fault::Pull(_))) && blob.next().await?.is_some() {}
            return outcome;
        }
    }
    // If nobody listens any more, the outcome says why.
    let _ = sender.send(None).await;
    let loose_ends = unpacking.await?;
    (pull.report)(Progress::LayerDone { digest: digest() });
    Ok(loose_ends)
}

async fn lock(pull: &Pull<'_>, layer: &Layer) -> Result<Lock, Fault> {
    let mut news = Some(Progress::LayerAwaited { digest: layer.digest.clone() });
    loop {
        let key = pull.lease.layer_key(&layer.diff_id);
        if let Some(lock) = pull.in_cache(move |lease| lease.try_lock_layer(&key)).await? {
            return Ok(lock);
        }
        news.take().into_iter().for_each(pull.report);
        tokio::time::sleep(LOCK_POLL).await;
    }
}

fn unpack(
    pull: &Pull<'_>,
    layer: Layer,
    receiver: mpsc::Receiver<Option<Bytes>>,
    lock: Lock,
) -> impl Future<Output = Result<LooseEnds, Fault>> + use<> {
    pull.in_cache(move |lease| {
        let _lock = lock;
        let blob = Incoming { receiver, piece: Bytes::new(), verified: false };
        let key = lease.layer_key(&layer.diff_id);
        lease.add_layer(&key, |folder| layer::unpack(blob, &layer, folder, lease.owners()))
    })
}

/// The download, as the unpacking thread reads it. It ends cleanly only at `None`, which is sent
/// once the digest is verified; so a download that fails or is dropped can never be kept.
struct Incoming {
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
