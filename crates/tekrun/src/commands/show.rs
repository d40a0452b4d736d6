//! `tekrun show`.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use jiff::Timestamp;
use tekrun_engine::Run;
use tekrun_local::Store;
use tekrun_model::Metadata;

use crate::args::Format;
use crate::exit::Result;
use crate::{data, term, view};

pub(super) fn show(store: &Store, run: &str, format: Option<Format>) -> Result<()> {
    let family = store.family(store.find(run)?.metadata().uid())?;
    match format {
        Some(format) => data::print(&family, format),
        None => term::print(&summary(store, family)),
    }
}

pub(super) fn summary(store: &Store, runs: impl IntoIterator<Item = Run>) -> String {
    // A container that never started has no log.
    let tail = |source: &_| tail(&store.log_path(source)).unwrap_or_default();
    view::summary::draw(&runs.into_iter().collect(), &tail, Timestamp::now())
}

fn tail(path: &Path) -> io::Result<Vec<u8>> {
    const LENGTH: u64 = 64 << 10;
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LENGTH)))?;
    file.take(LENGTH).read_to_end(&mut bytes)?;
    Ok(bytes)
}
