//! Notices that an unpacked layer has been damaged, as by a power cut or a cleaning job.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Sums over a tree. No file is read, so that taking one costs a run little.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Inventory {
    entries: u64,
    bytes: u64,
    /// Of the times of the files, which a write changes. They are the archive's.
    seconds: i64,
}

impl Inventory {
    /// What cannot be listed counts as empty.
    pub(super) fn of(folder: &Path) -> Self {
        let (mut all, mut unread) = (Self::default(), vec![folder.to_owned()]);
        while let Some(folder) = unread.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                all.entries += 1;
                let Ok(kind) = entry.file_type() else { continue };
                if kind.is_dir() {
                    unread.push(entry.path());
                } else if kind.is_file()
                    && let Ok(file) = entry.metadata()
                {
                    all.bytes = all.bytes.wrapping_add(file.len());
                    all.seconds = all.seconds.wrapping_add(file.mtime());
                }
            }
        }
        all
    }
}
