//! What has been fetched before. It only saves work, so its faults are ignored.
//!
//! On disk an entry is `1/KEY`: a digest on a line of its own, and the JSON that has that digest.

use std::collections::VecDeque;
use std::path::Path;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tekrun_image::{Digest, Shelf};

use crate::Content;

/// The version of the layout on disk.
const FORMAT: &str = "1";
const MEMORY_BYTES: usize = 8 << 20;
/// What a digest stands for never changes, but a login's access to it may.
const MEMORY_LIFETIME: Duration = Duration::from_mins(10);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) content: Content,
    fetched_at: SystemTime,
}

impl Entry {
    pub(crate) fn age(&self) -> Duration {
        self.fetched_at.elapsed().unwrap_or_default()
    }
}

#[derive(Debug)]
pub(crate) enum Cache {
    Disk(Shelf),
    /// The oldest first.
    Memory(Mutex<VecDeque<(Digest, Entry)>>),
}

impl Cache {
    pub(crate) fn in_folder(folder: &Path) -> Self {
        Self::Disk(Shelf::new(folder.join(FORMAT)))
    }

    pub(crate) fn get(&self, key: &Digest) -> Option<Entry> {
        match self {
            Self::Disk(shelf) => decode(&shelf.get(key.hex())?),
            Self::Memory(entries) => {
                let mut entries = entries.lock();
                entries.retain(|(_, entry)| entry.age() < MEMORY_LIFETIME);
                entries.iter().rfind(|(known, _)| known == key).map(|(_, entry)| entry.clone())
            }
        }
    }

    pub(crate) fn put(&self, key: Digest, content: Content) {
        let entry = Entry { content, fetched_at: SystemTime::now() };
        match self {
            Self::Disk(shelf) => {
                encode(&entry).iter().for_each(|it| shelf.put(key.hex(), it.as_bytes()))
            }
            Self::Memory(entries) => {
                let mut entries = entries.lock();
                entries.push_back((key, entry));
                while entries.iter().map(|(_, it)| it.content.size()).sum::<usize>() > MEMORY_BYTES
                {
                    entries.pop_front();
                }
            }
        }
    }
}

fn decode(bytes: &[u8]) -> Option<Entry> {
    let (digest, json) = str::from_utf8(bytes).ok()?.split_once('\n')?;
    (Digest::of(json.as_bytes()).hex() == digest).then(|| serde_json::from_str(json).ok())?
}

fn encode(entry: &Entry) -> Option<String> {
    let json = serde_json::to_string(entry).ok()?;
    Some(format!("{}\n{json}", Digest::of(json.as_bytes()).hex()))
}

/// Removes from a cache's folder what has not been used for a time, and gives the bytes freed.
pub fn prune(folder: &Path, unused_for: Duration) -> u64 {
    Shelf::new(folder.join(FORMAT)).prune(unused_for)
}
