//! Merges layers into one folder of hard links, as an overlay would show them.
//!
//! This is for layers that delete files where the cache's file system takes no whiteouts, as when
//! that is an overlay itself. The merged folder simply lacks what was deleted.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, FileType};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::attributes::Attributes;
use super::overlay::{Lower, is_opaque};
use super::tree::Tree;
use super::{LayerError, Owners};
use crate::error::{At, Fault};
use crate::manifest::Layer;

/// Fills the empty `merged` from `stack`, the folders of the layers up to `layer`, lowest first.
pub(crate) fn merge(
    layer: &Layer,
    stack: &[Lower],
    merged: &Path,
    owners: &Owners,
) -> Result<(), Fault> {
    fill(Tree::new(merged, owners), stack).map_err(|error| error.of(layer))
}

fn fill(mut merged: Tree<'_>, stack: &[Lower]) -> Result<(), LayerError> {
    // For each hidden path, the highest layer that hides it. Nothing below that layer shows there.
    let mut floors: HashMap<&Path, usize> = HashMap::new();
    for (height, lower) in stack.iter().enumerate() {
        floors.extend(lower.hidden.iter().map(|path| (path.as_path(), height)));
    }

    // Each folder that is yet to be filled, with the layers that show in it, highest first.
    let mut unfilled = vec![(PathBuf::new(), Vec::from_iter((0..stack.len()).rev()))];
    while let Some((folder, heights)) = unfilled.pop() {
        for (path, mut holders) in entries(stack, &folder, &heights)? {
            let floor = floors.get(path.as_path()).copied().unwrap_or(0);
            holders.retain(|holder| holder.height >= floor);
            let Some(highest) = holders.first() else { continue };
            let source = stack[highest.height].folder.join(&path);
            if highest.kind.is_dir() {
                let attributes = Attributes::of_folder(&source).at(&source)?;
                merged.add_folder(path.clone(), Some(attributes))?;
                let heights = showing_in(stack, &path, &holders);
                unfilled.push((path, heights));
            } else if !highest.kind.is_char_device() {
                merged.link(&path, &source)?;
            }
        }
    }
    merged.finish().map(drop)
}

/// A layer that has something at a path.
struct Holder {
    height: usize,
    kind: FileType,
}

/// Each path in `folder`, with its holders in the order of `heights`.
fn entries(
    stack: &[Lower],
    folder: &Path,
    heights: &[usize],
) -> Result<BTreeMap<PathBuf, Vec<Holder>>, LayerError> {
    let mut entries: BTreeMap<PathBuf, Vec<Holder>> = BTreeMap::new();
    for &height in heights {
        let place = stack[height].folder.join(folder);
        for entry in fs::read_dir(&place).at(&place)? {
            let entry = entry.at(&place)?;
            let holder = Holder { height, kind: entry.file_type().at(&place)? };
            entries.entry(folder.join(entry.file_name())).or_default().push(holder);
        }
    }
    Ok(entries)
}

/// The layers whose files show in a folder: down to one in which it is opaque or is no folder.
fn showing_in(stack: &[Lower], folder: &Path, holders: &[Holder]) -> Vec<usize> {
    let mut heights = Vec::new();
    for holder in holders.iter().take_while(|holder| holder.kind.is_dir()) {
        heights.push(holder.height);
        if is_opaque(&stack[holder.height].folder.join(folder)) {
            break;
        }
    }
    heights
}
