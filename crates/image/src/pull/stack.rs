//! The folders that an overlay needs for an image's layers.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use crate::cache::{LayerKey, Lease};
use crate::error::{At, Fault};
use crate::layer::{self, LooseEnds};
use crate::manifest::Layer;

/// Each cached layer's folder, lowest first, and above it its patch if it needs one.
pub(super) fn folders(
    lease: &Lease,
    layers: &[Layer],
    loose_ends: &[LooseEnds],
) -> Result<Vec<PathBuf>, Fault> {
    let (mut keys, mut folders) = (Vec::new(), Vec::new());
    for (layer, loose_ends) in layers.iter().zip(loose_ends) {
        let key = lease.layer_key(&layer.diff_id);
        folders.push(lease.layer_folder(&key));
        keys.push(key);
        if *loose_ends == LooseEnds::default() {
            continue;
        }
        let key = LayerKey::of_patch(&keys);
        if lease.layer(&key)?.is_none() {
            lease.add_layer(&key, |patch| {
                layer::patch(layer, loose_ends, &folders, patch, lease.owners())?;
                Ok(LooseEnds::default())
            })?;
        }
        let patch = lease.layer_folder(&key);
        if fs::read_dir(&patch).at(&patch)?.next().is_some() {
            folders.push(patch);
        }
    }
    Ok(highest_of_each(folders))
}

/// Overlayfs refuses a folder twice. A layer's higher place covers all that its lower one gives.
fn highest_of_each(mut folders: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut seen = HashSet::new();
    folders.reverse();
    folders.retain(|folder| seen.insert(folder.clone()));
    folders.reverse();
    folders
}
