//! A folder of small files that only save work, so that its faults are ignored.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

/// Any number of processes can share one. Only its owner can enter it, as it may hold what took a login.
#[derive(Clone, Debug)]
pub struct Shelf(PathBuf);

impl Shelf {
    /// The folder is made when something is first put in it.
    pub fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    /// Each use sets the modification time, which pruning goes by.
    pub fn get(&self, name: &str) -> Option<Vec<u8>> {
        let (mut file, mut content) = (File::open(self.0.join(name)).ok()?, Vec::new());
        let _ = file.set_modified(SystemTime::now());
        file.read_to_end(&mut content).ok().map(|_| content)
    }

    /// Replaces an entry in one step.
    pub fn put(&self, name: &str, content: &[u8]) {
        let write = || -> io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(content)?;
            Ok(file.persist(self.0.join(name)).map(drop)?)
        };
        let _ = write();
    }

    pub(crate) fn remove(&self, name: &str) {
        let _ = fs::remove_file(self.0.join(name));
    }

    /// Removes what has not been used for a time, and gives the bytes freed.
    pub fn prune(&self, unused_for: Duration) -> u64 {
        let remove = |entry: io::Result<fs::DirEntry>| {
            let (path, metadata) = entry.and_then(|it| Ok((it.path(), it.metadata()?))).ok()?;
            let is_old = metadata.modified().ok()?.elapsed().unwrap_or_default() >= unused_for;
            (is_old && fs::remove_file(path).is_ok()).then_some(metadata.len())
        };
        fs::read_dir(&self.0).into_iter().flatten().filter_map(remove).sum()
    }
}
