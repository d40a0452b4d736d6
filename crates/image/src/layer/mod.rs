//! From a layer's archive to a folder that overlayfs, mounted with `userxattr`, can stack.

mod archive;
mod attributes;
mod listing;
mod merge;
mod overlay;
mod owners;
mod patch;
mod tree;

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tekrun_diagnosis::PullCause;

use self::archive::Archive;
pub(crate) use self::listing::{Item, Listing, list};
pub(crate) use self::merge::merge;
pub(crate) use self::overlay::{Lower, is_opaque};
pub(crate) use self::owners::Owners;
pub(crate) use self::patch::patch;
use self::tree::Tree;
use crate::CacheError;
use crate::digest::Verifier;
use crate::error::{At, Fault};
use crate::manifest::Layer;

const BUFFER: usize = 256 << 10;
/// Several times the largest layers that registries take, once unpacked.
const LARGEST_LAYER: u64 = 128 << 30;
/// The file in which [`keep`] puts a layer.
pub(crate) const ARCHIVE: &str = "layer.tar";

/// What a layer leaves to the layers below it, which are not known while it is unpacked.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct LooseEnds {
    /// Folders that the layer has files in but does not list.
    implied: Vec<OsString>,
    /// Hard links to files that the layer does not have: each name and its target.
    links: Vec<(OsString, OsString)>,
    /// Paths at which the layer hides those below, where the file system took no mark for that.
    #[serde(default)]
    hidden: Vec<OsString>,
}

/// What a layer's loose ends call for before an overlay can stack it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Needs {
    /// A [`patch()`] above it.
    pub(crate) patch: bool,
    /// A [`merge()`] with the layers below it.
    pub(crate) merge: bool,
}

impl LooseEnds {
    pub(crate) fn needs(&self) -> Needs {
        let patch = !self.implied.is_empty() || !self.links.is_empty();
        Needs { patch, merge: !self.hidden.is_empty() }
    }

    pub(crate) fn into_hidden(self) -> HashSet<PathBuf> {
        self.hidden.into_iter().map(PathBuf::from).collect()
    }
}

enum LayerError {
    Bad(String),
    Cache(CacheError),
}

impl LayerError {
    fn unreadable(error: io::Error) -> Self {
        Self::Bad(format!("its archive cannot be read: {error}"))
    }

    fn of(self, layer: &Layer) -> Fault {
        match self {
            Self::Bad(reason) => {
                Fault::Pull(PullCause::BadLayer { digest: layer.digest.to_string(), reason })
            }
            Self::Cache(error) => Fault::Cache(error),
        }
    }
}

impl From<CacheError> for LayerError {
    /// No file system would take some names, and those are the layer's fault.
    fn from(error: CacheError) -> Self {
        use io::ErrorKind::{InvalidFilename, TooManyLinks};
        match error {
            CacheError::Io { path, error }
                if matches!(error.kind(), InvalidFilename | TooManyLinks) =>
            {
                Self::Bad(format!(
                    "{:?} cannot be made: {error}",
                    path.file_name().unwrap_or_default()
                ))
            }
            other => Self::Cache(other),
        }
    }
}

/// Reads `blob` to its end, unpacks it into the empty `folder`, and verifies the archive within.
pub(crate) fn unpack(
    mut blob: impl BufRead,
    layer: &Layer,
    folder: &Path,
    owners: &Owners,
) -> Result<LooseEnds, Fault> {
    let mut verifier = layer.diff_id.verifier();
    let loose_ends =
        extract(&mut blob, &mut verifier, Tree::new(folder, owners)).map_err(|it| it.of(layer))?;
    verifier.check()?;
    Ok(loose_ends)
}

/// Reads `blob` to its end, and puts the archive within, verified, into the empty `folder`.
pub(crate) fn keep(mut blob: impl BufRead, layer: &Layer, folder: &Path) -> Result<(), Fault> {
    let (path, mut verifier) = (folder.join(ARCHIVE), layer.diff_id.verifier());
    let damaged = |error| LayerError::unreadable(error).of(layer);
    let source =
        Verified { source: decompress(&mut blob).map_err(damaged)?, verifier: &mut verifier };
    let (mut source, mut file) =
        (BufReader::with_capacity(BUFFER, source), File::create(&path).at(&path)?);
    while let piece @ [_, ..] = source.fill_buf().map_err(damaged)? {
        let length = file.write_all(piece).map(|()| piece.len()).at(&path)?;
        source.consume(length);
    }
    drop(source);
    Ok(verifier.check()?)
}

fn extract(
    blob: &mut dyn BufRead,
    verifier: &mut Verifier,
    mut tree: Tree<'_>,
) -> Result<LooseEnds, LayerError> {
    let source = decompress(blob).map_err(LayerError::unreadable)?;
    let mut archive = Archive::new(BufReader::with_capacity(BUFFER, Verified { source, verifier }));
    while let Some(member) = archive.next().map_err(LayerError::unreadable)? {
        tree.add(member, archive.contents())?;
    }
    archive.finish().map_err(LayerError::unreadable)?;
    tree.finish()
}

/// Goes by the first bytes, as other runtimes do, since media types are often wrong about this.
/// Each reader ends only where `blob` ends.
fn decompress<'a>(blob: &'a mut dyn BufRead) -> io::Result<Capped<Box<dyn Read + 'a>>> {
    let mut magic = Vec::new();
    blob.take(4).read_to_end(&mut magic)?;
    let whole = io::Cursor::new(magic.clone()).chain(blob);
    let source: Box<dyn Read> = match magic[..] {
        [0x1f, 0x8b, 0x08, _] => Box::new(flate2::bufread::MultiGzDecoder::new(whole)),
        // The second form is a skippable frame, which may come first.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            Box::new(zstd::Decoder::with_buffer(whole)?)
        }
        _ => Box::new(whole),
    };
    Ok(Capped { source, left: LARGEST_LAYER })
}

/// Fails past a length, where `take` would seem to end well.
struct Capped<R> {
    source: R,
    left: u64,
}

impl<R: Read> Read for Capped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        let too_large = || format!("it unpacks to more than {} GiB", LARGEST_LAYER >> 30);
        self.left =
            (self.left.checked_sub(count as u64)).ok_or_else(|| io::Error::other(too_large()))?;
        Ok(count)
    }
}

/// Shows all that is read to a verifier.
struct Verified<'a, R> {
    source: R,
    verifier: &'a mut Verifier,
}

impl<R: Read> Read for Verified<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.verifier.update(&buffer[..count]);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_layer_fails() {
        let copy =
            |source: &mut dyn Read| io::copy(&mut Capped { source, left: 9 }, &mut io::sink());
        assert_eq!(copy(&mut io::repeat(0).take(9)).unwrap(), 9);
        assert!(copy(&mut io::repeat(0)).unwrap_err().to_string().contains("unpacks to more"));
    }
}
