//! Downloads a layer once, however many pulls and processes want it, and unpacks it as it comes.

use std::time::Duration;

use super::Pull;
use crate::cache::Lock;
use crate::error::Fault;
use crate::layer::{self, LooseEnds, Needs};
use crate::manifest::Layer;
use crate::registry::{Blob, Incoming, Repository, feed};
use crate::{Form, Progress};

/// A thread that waits for a file lock cannot be cancelled, so the lock is polled.
const LOCK_POLL: Duration = Duration::from_millis(25);

pub(super) async fn layer(
    pull: &Pull<'_>,
    repository: &Repository<'_>,
    layer: &Layer,
) -> Result<Needs, Fault> {
    // Taken in this order, only the few pulls that have a slot have a file open.
    let _turn = pull.downloads.turns.take(&layer.diff_id).await;
    let _slot = pull.downloads.slots.acquire().await;
    let lock = lock(pull, layer).await?;
    if let Some(needs) = pull.cached_layer(layer).await? {
        return Ok(needs);
    }

    let digest = || layer.digest.clone();
    (pull.report)(Progress::LayerStarted { digest: digest(), size: layer.size });
    let blob = Blob::open(repository, layer).await?;
    let advance = |received| (pull.report)(Progress::LayerAdvanced { digest: digest(), received });
    let needs = feed(blob, advance, |blob| unpack(pull, layer.clone(), blob, lock)).await?;
    (pull.report)(Progress::LayerDone { digest: digest() });
    Ok(needs)
}

async fn lock(pull: &Pull<'_>, layer: &Layer) -> Result<Lock, Fault> {
    let mut news = Some(Progress::LayerAwaited { digest: layer.digest.clone() });
    loop {
        let key = pull.key(layer);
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
    blob: Incoming,
    lock: Lock,
) -> impl Future<Output = Result<Needs, Fault>> + use<> {
    let (key, form) = (pull.key(&layer), pull.form);
    pull.in_cache(move |lease| {
        let _lock = lock;
        lease.add_layer(&key, |folder| match form {
            Form::Folder => layer::unpack(blob, &layer, folder, lease.owners()),
            Form::Archive => layer::keep(blob, &layer, folder).map(|()| LooseEnds::default()),
        })
    })
}
