//! What has been learnt from registries, on disk. It only saves work, so its faults are ignored.
//!
//! ```text
//! 1/name-HASH      the digest that a reference pointed at, and whether that took a login
//! 1/document-HASH  an index, a manifest or a config
//! 1/layer-HASH     a layer's listing, as JSON under zstd
//! ```

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::layer::Listing;
use crate::{Digest, Reference};

/// The version of the layout.
const FORMAT: &str = "1";
const PRIVATE: &str = "private";

#[derive(Clone, Debug)]
pub(super) struct Shelf(PathBuf);

impl Shelf {
    pub(super) fn new(folder: &Path) -> Self {
        Self(folder.join(FORMAT))
    }

    fn path(&self, kind: &str, key: &Digest) -> PathBuf {
        self.0.join(format!("{kind}-{}", key.hex()))
    }

    fn name_path(&self, reference: &Reference) -> PathBuf {
        self.path("name", &Digest::of(reference.canonical().to_string().as_bytes()))
    }

    /// Each use sets the modification time, which pruning goes by.
    fn get(path: &Path) -> Option<Vec<u8>> {
        let (mut file, mut content) = (File::open(path).ok()?, Vec::new());
        let _ = file.set_modified(SystemTime::now());
        file.read_to_end(&mut content).ok().map(|_| content)
    }

    fn put(&self, path: &Path, content: &[u8]) {
        let write = || -> io::Result<()> {
            // Private images are described here.
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(content)?;
            Ok(file.persist(path).map(drop)?)
        };
        let _ = write();
    }

    pub(super) fn name(&self, reference: &Reference) -> Option<(Digest, bool)> {
        let text = String::from_utf8(Self::get(&self.name_path(reference))?).ok()?;
        let (digest, access) = text.split_once(' ')?;
        Some((digest.parse().ok()?, access == PRIVATE))
    }

    pub(super) fn put_name(&self, reference: &Reference, digest: &Digest, is_private: bool) {
        let access = if is_private { PRIVATE } else { "public" };
        self.put(&self.name_path(reference), format!("{digest} {access}").as_bytes());
    }

    pub(super) fn forget_name(&self, reference: &Reference) {
        let _ = fs::remove_file(self.name_path(reference));
    }

    pub(super) fn document(&self, digest: &Digest) -> Option<Vec<u8>> {
        Self::get(&self.path("document", digest)).filter(|content| digest.verify(content).is_ok())
    }

    pub(super) fn put_document(&self, digest: &Digest, content: &[u8]) {
        self.put(&self.path("document", digest), content);
    }

    pub(super) fn listing(&self, digest: &Digest) -> Option<Listing> {
        let packed = Self::get(&self.path("layer", digest))?;
        serde_json::from_slice(&zstd::decode_all(&packed[..]).ok()?).ok()
    }

    pub(super) fn put_listing(&self, digest: &Digest, listing: &Listing) {
        let pack = || -> io::Result<Vec<u8>> {
            let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
            encoder.include_checksum(true)?;
            encoder.write_all(&serde_json::to_vec(listing)?)?;
            encoder.finish()
        };
        pack().iter().for_each(|packed| self.put(&self.path("layer", digest), packed));
    }

    /// Gives the bytes that it freed.
    pub(super) fn prune(&self, unused_for: Duration) -> u64 {
        remove_unused(&self.0, unused_for)
    }
}

/// Removes the files of a folder that have not been modified for a time, and gives the bytes freed.
pub fn remove_unused(folder: &Path, unused_for: Duration) -> u64 {
    let remove = |entry: io::Result<fs::DirEntry>| {
        let (path, metadata) = entry.and_then(|it| Ok((it.path(), it.metadata()?))).ok()?;
        let is_old = metadata.modified().ok()?.elapsed().unwrap_or_default() >= unused_for;
        (is_old && fs::remove_file(path).is_ok()).then_some(metadata.len())
    };
    fs::read_dir(folder).into_iter().flatten().filter_map(remove).sum()
}
