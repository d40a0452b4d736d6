//! Ties up a layer's loose ends, in a small layer of its own that goes directly above it.
//!
//! A layer's folder is shared by all images that have the layer, so it cannot depend on what lies
//! below. Two things do. An implied folder keeps the mode and the owner that it has below, or a
//! file in `/tmp` would cost `/tmp` its 1777. And a hard link may name a file of a lower layer.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::attributes::Attributes;
use super::overlay::{Lower, Node, look_up};
use super::tree::Tree;
use super::{LayerError, LooseEnds, Owners};
use crate::error::{At, Fault};
use crate::manifest::Layer;

/// Fills `patch` for the top one of `stack`, the folders of the layers up to `layer`. It stays
/// empty if nothing needs to differ.
pub(crate) fn patch(
    layer: &Layer,
    loose_ends: &LooseEnds,
    stack: &[Lower],
    patch: &Path,
    owners: &Owners,
) -> Result<(), Fault> {
    let Some((top, below)) = stack.split_last() else { return Ok(()) };
    fill(Tree::new(patch, owners), loose_ends, &top.folder, below).map_err(|error| error.of(layer))
}

fn fill(
    mut patch: Tree<'_>,
    loose_ends: &LooseEnds,
    top: &Path,
    below: &[Lower],
) -> Result<(), LayerError> {
    let inherited = inherited(loose_ends, top, below)?;
    let links = loose_ends.links.iter().map(|(name, target)| (Path::new(name), Path::new(target)));

    // Each folder of the patch hides the attributes of the same folder below, so it repeats them.
    let innermost = inherited.keys().copied().chain(links.clone().filter_map(|it| it.0.parent()));
    let folders: BTreeSet<&Path> = innermost.flat_map(Path::ancestors).collect();
    for folder in folders.into_iter().filter(|folder| folder.parent().is_some()) {
        let attributes = match inherited.get(folder) {
            Some(attributes) => attributes.clone(),
            None => attributes_of(&top.join(folder))?,
        };
        patch.add_folder(folder.to_owned(), Some(attributes))?;
    }
    for (name, target) in links {
        let Some((file, Node::Symlink | Node::Other)) = look_up(below, target)? else {
            let reason =
                format!("{name:?} is a hard link to {target:?}, which is no file of the image");
            return Err(LayerError::Bad(reason));
        };
        patch.link(name, &file)?;
    }
    patch.finish().map(drop)
}

/// The implied folders that give other access below, with the attributes they have there.
fn inherited<'a>(
    loose_ends: &'a LooseEnds,
    top: &Path,
    below: &[Lower],
) -> Result<BTreeMap<&'a Path, Attributes>, LayerError> {
    let mut inherited = BTreeMap::new();
    for folder in loose_ends.implied.iter().map(Path::new) {
        if let Some((lower, Node::Folder)) = look_up(below, folder)? {
            let attributes = attributes_of(&lower)?;
            if !attributes.same_access(&attributes_of(&top.join(folder))?) {
                inherited.insert(folder, attributes);
            }
        }
    }
    Ok(inherited)
}

fn attributes_of(folder: &Path) -> Result<Attributes, LayerError> {
    Ok(Attributes::of_folder(folder).at(folder)?)
}
