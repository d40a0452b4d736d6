//! Reading and writing entries. Only a lease can, and it keeps what it touches from being pruned.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::inventory::Inventory;
use super::session::{LEASE, Scratch};
use super::{Cache, DOCUMENTS, LAYERS, Lock, NAMES};
use crate::error::{At, Fault, if_present};
use crate::layer::{LooseEnds, Owners};
use crate::{CacheError, Digest, Reference};

/// Keys are cut to 96 bits, so that the names of over 127 layers fit the options of one mount.
const KEY_DIGITS: usize = 24;
/// What the key of a patch starts with.
pub(super) const PATCH: &str = "p";

fn key(text: &str) -> String {
    Digest::of(text.as_bytes()).hex().chars().take(KEY_DIGITS).collect()
}

/// The name of a layer's folder.
#[derive(Clone, Debug)]
pub(crate) struct LayerKey(String);

impl LayerKey {
    /// The key of the patch for the top one of these layers.
    pub(crate) fn of_patch(stack: &[Self]) -> Self {
        let layers: String = stack.iter().map(|layer| layer.0.as_str()).collect();
        Self(format!("{PATCH}{}", key(&layers)))
    }

    /// The key of a layer that is kept as its archive.
    pub(crate) fn of_archive(diff_id: &Digest) -> Self {
        Self(key(&format!("{diff_id} archive")))
    }

    fn entry(&self) -> String {
        format!("{LAYERS}/{}", self.0)
    }
}

#[derive(Serialize, Deserialize)]
struct Record {
    inventory: Inventory,
    loose_ends: LooseEnds,
}

/// A list, on disk, of the entries that one image uses. All its methods block.
#[derive(Debug)]
pub(crate) struct Lease {
    cache: Arc<Cache>,
    list: Scratch,
}

impl Lease {
    pub(crate) fn new(cache: Arc<Cache>) -> Result<Self, CacheError> {
        Ok(Self { list: cache.session()?.scratch(LEASE), cache })
    }

    pub(crate) fn owners(&self) -> &Owners {
        &self.cache.owners
    }

    /// The digest that a reference pointed at when it was last pulled.
    pub(crate) fn name(&self, reference: &Reference) -> Result<Option<Digest>, CacheError> {
        let content = read_and_touch(&self.hold(&name_entry(reference))?)?;
        Ok(content.and_then(|content| str::from_utf8(&content).ok()?.parse().ok()))
    }

    pub(crate) fn set_name(&self, reference: &Reference, root: &Digest) -> Result<(), CacheError> {
        if self.name(reference)?.as_ref() == Some(root) {
            return Ok(());
        }
        self.write(&self.cache.root.join(name_entry(reference)), root.to_string().as_bytes())
    }

    /// A document, unless it is absent or damaged.
    pub(crate) fn document(&self, digest: &Digest) -> Result<Option<Vec<u8>>, CacheError> {
        let content = read_and_touch(&self.hold(&document_entry(digest))?)?;
        Ok(content.filter(|content| digest.verify(content).is_ok()))
    }

    pub(crate) fn add_document(&self, digest: &Digest, content: &[u8]) -> Result<(), CacheError> {
        self.write(&self.hold(&document_entry(digest))?, content)
    }

    /// Owners are part of the key: a layer unpacked with one id is of no use once there are more.
    pub(crate) fn layer_key(&self, diff_id: &Digest) -> LayerKey {
        LayerKey(key(&format!("{diff_id} {}", self.owners().fingerprint())))
    }

    pub(crate) fn layer_folder(&self, key: &LayerKey) -> PathBuf {
        self.cache.root.join(key.entry())
    }

    /// A layer's loose ends, if it is there and whole.
    pub(crate) fn layer(&self, key: &LayerKey) -> Result<Option<LooseEnds>, CacheError> {
        let folder = self.hold(&key.entry())?;
        let record = read_and_touch(&folder.with_extension("json"))?.filter(|_| folder.is_dir());
        let record = record.and_then(|json| serde_json::from_slice::<Record>(&json).ok());
        Ok(record.filter(|it| it.inventory == Inventory::of(&folder)).map(|it| it.loose_ends))
    }

    /// The sole right to download a layer, unless another has it.
    pub(crate) fn try_lock_layer(&self, key: &LayerKey) -> Result<Option<Lock>, CacheError> {
        let path = self.layer_folder(key).with_extension("lock");
        Lock::attempt(Lock::open(&path)?, &path)
    }

    /// Has `fill` write a layer into an empty folder, and keeps it only if that succeeds.
    pub(crate) fn add_layer(
        &self,
        key: &LayerKey,
        fill: impl FnOnce(&Path) -> Result<LooseEnds, Fault>,
    ) -> Result<LooseEnds, Fault> {
        let (folder, draft) = (self.hold(&key.entry())?, self.list.session.scratch("layer"));
        fs::create_dir(&draft.path).at(&draft.path)?;
        let loose_ends = fill(&draft.path)?;
        let record = Record { inventory: Inventory::of(&draft.path), loose_ends };
        let damaged = self.list.session.scratch("damaged");
        match fs::rename(&draft.path, &folder) {
            Err(error) if is_occupied(&error) => {
                // One that is whole stays, as it may be in use.
                if !folder.is_dir() || Inventory::of(&folder) != record.inventory {
                    let swap = fs::rename(&folder, &damaged.path);
                    swap.and_then(|()| fs::rename(&draft.path, &folder)).at(&folder)?;
                }
            }
            renamed => renamed.at(&folder)?,
        }
        let path = folder.with_extension("json");
        self.write(&path, &serde_json::to_vec(&record).at(&path)?)?;
        Ok(record.loose_ends)
    }

    /// Adds an entry to the list and returns its path. From then on, what is there stays there.
    fn hold(&self, entry: &str) -> Result<PathBuf, CacheError> {
        let (_lock, path) = (self.cache.lock()?, &self.list.path);
        let list = File::options().create(true).append(true).open(path);
        list.and_then(|mut list| list.write_all(format!("{entry}\n").as_bytes())).at(path)?;
        Ok(self.cache.root.join(entry))
    }

    fn write(&self, path: &Path, content: &[u8]) -> Result<(), CacheError> {
        let draft = self.list.session.scratch("file");
        fs::write(&draft.path, content).and_then(|()| fs::rename(&draft.path, path)).at(path)
    }
}

fn name_entry(reference: &Reference) -> String {
    format!("{NAMES}/{}", key(&format!("{} {}", reference.name(), reference.version())))
}

fn document_entry(digest: &Digest) -> String {
    format!("{DOCUMENTS}/{}", digest.hex())
}

fn read_and_touch(path: &Path) -> Result<Option<Vec<u8>>, CacheError> {
    let touch = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    if_present(touch.and_then(|()| fs::read(path))).at(path)
}

fn is_occupied(error: &io::Error) -> bool {
    use io::ErrorKind::{AlreadyExists, DirectoryNotEmpty, NotADirectory};
    matches!(error.kind(), DirectoryNotEmpty | AlreadyExists | NotADirectory)
}
