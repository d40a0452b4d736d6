//! Removing what is no longer used.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use super::lease::{DERIVED, RECORD};
use super::remove::discard;
use super::{BIN, Cache, DOCUMENTS, LAYERS, Lock, NAMES, SESSIONS, list, remove_tree, session};
use crate::CacheError;
use crate::error::{At, if_present};

/// What pruning removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pruned {
    /// How many tags and pinned references were forgotten.
    pub images: usize,
    /// How many layers were removed.
    pub layers: usize,
    /// How much room that made on disk.
    pub bytes: u64,
}

impl Cache {
    /// Makes no file and no folder, so that it works on a full disk.
    pub(crate) fn prune(&self, unused_for: Duration) -> Result<Pruned, CacheError> {
        let lock = self.lock()?;
        let leased = self.leased(&lock)?;
        let mut pruned = Pruned::default();
        let mut folders = Vec::new();
        for kind in [NAMES, DOCUMENTS, LAYERS] {
            for path in list(&self.root.join(kind))? {
                let entry = path.with_extension("");
                let clock =
                    if kind == LAYERS { entry.with_extension(RECORD) } else { path.clone() };
                if leased.contains(&entry) || !is_older(&clock, unused_for)? {
                    continue;
                }
                if path.is_dir() {
                    folders.push(path);
                } else {
                    pruned.images += usize::from(kind == NAMES);
                    pruned.bytes += remove_tree(&path)?;
                }
            }
        }
        // Pulls wait only while layers are moved to the bin, and not while it is emptied.
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        for folder in folders {
            let key = folder.file_name().unwrap_or_default().to_string_lossy();
            pruned.layers += usize::from(!key.starts_with(DERIVED));
            pruned.bytes += discard(&folder, &self.root.join(BIN).join(format!("{key}-{now}")))?;
        }
        drop(lock);
        pruned.bytes += self.sweep()?;
        Ok(pruned)
    }

    fn leased(&self, _cache: &Lock) -> Result<HashSet<PathBuf>, CacheError> {
        let mut leased = HashSet::new();
        for folder in list(&self.root.join(SESSIONS))? {
            leased.extend(session::leased_by(&folder)?.iter().map(|entry| self.root.join(entry)));
        }
        Ok(leased)
    }
}

/// A layer with no record was never finished, and counts as old.
fn is_older(path: &Path, age: Duration) -> Result<bool, CacheError> {
    let used = if_present(fs::metadata(path).and_then(|metadata| metadata.modified())).at(path)?;
    Ok(used.is_none_or(|used| used.elapsed().unwrap_or_default() >= age))
}
