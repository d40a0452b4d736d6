//! The folders that an overlay needs for an image's layers.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use crate::cache::{LayerKey, Lease};
use crate::error::{At, Fault};
use crate::layer::{self, LooseEnds, Lower, Needs};
use crate::manifest::Layer;

/// Each cached layer's folder, lowest first, and above it its patch if it needs one. One merged
/// folder stands for all layers up to the last whose deletions have no whiteouts.
pub(super) fn folders(
    lease: &Lease,
    layers: &[Layer],
    needs: &[Needs],
) -> Result<Vec<PathBuf>, Fault> {
    let keys = Vec::from_iter(layers.iter().map(|layer| lease.layer_key(&layer.diff_id)));
    let image = Image { lease, layers, needs, keys };
    let last_merged = needs.iter().rposition(|needs| needs.merge);

    let mut stack = Vec::from_iter(last_merged.map(|last| image.merged(last)).transpose()?);
    for index in last_merged.map_or(0, |last| last + 1)..layers.len() {
        image.push(index, &mut stack)?;
    }
    Ok(highest_of_each(stack.into_iter().map(|lower| lower.folder).collect()))
}

/// An image whose layers are all in the cache.
struct Image<'a> {
    lease: &'a Lease,
    layers: &'a [Layer],
    needs: &'a [Needs],
    keys: Vec<LayerKey>,
}

impl Image<'_> {
    /// The layers up to and including `last`, as one.
    fn merged(&self, last: usize) -> Result<Lower, Fault> {
        let key = LayerKey::of_merge(&self.keys[..=last]);
        if self.lease.layer(&key)?.is_none() {
            let mut stack = Vec::new();
            (0..=last).try_for_each(|index| self.push(index, &mut stack))?;
            self.lease.add_layer(&key, |merged| {
                layer::merge(&self.layers[last], &stack, merged, self.lease.owners())?;
                Ok(LooseEnds::default())
            })?;
        }
        Ok(Lower::new(self.lease.layer_folder(&key)))
    }

    /// Puts a layer and its patch on `stack`, which holds those below it.
    fn push(&self, index: usize, stack: &mut Vec<Lower>) -> Result<(), Fault> {
        let Self { lease, layers, needs, keys } = self;
        let mut lower = Lower::new(lease.layer_folder(&keys[index]));
        if needs[index].merge {
            lower.hidden = lease.loose_ends(&keys[index])?.into_hidden();
        }
        stack.push(lower);
        if !needs[index].patch {
            return Ok(());
        }
        let key = LayerKey::of_patch(&keys[..=index]);
        if lease.layer(&key)?.is_none() {
            let loose_ends = lease.loose_ends(&keys[index])?;
            lease.add_layer(&key, |patch| {
                layer::patch(&layers[index], &loose_ends, stack, patch, lease.owners())?;
                Ok(LooseEnds::default())
            })?;
        }
        let patch = lease.layer_folder(&key);
        if fs::read_dir(&patch).at(&patch)?.next().is_some() {
            stack.push(Lower::new(patch));
        }
        Ok(())
    }
}

/// Overlayfs refuses a folder twice. A layer's higher place covers all that its lower one gives.
fn highest_of_each(mut folders: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut seen = HashSet::new();
    folders.reverse();
    folders.retain(|folder| seen.insert(folder.clone()));
    folders.reverse();
    folders
}
