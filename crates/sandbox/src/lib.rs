//! A pod's containers in Linux namespaces, with no daemon or root.
//!
//! This crate starts containers from folders that are already on disk. It knows nothing of
//! Kubernetes, Tekton's files or registries, and it limits no resources.
//!
//! A program calls `take_over` first in `main`, and `enter` before it starts a thread. The
//! `Sandbox` that this gives starts pods, and a `Pod` starts containers. The types that describe
//! them exist on every system; what runs them exists on Linux alone.

mod error;
pub mod host;
#[cfg(target_os = "linux")]
mod linux;
pub mod names;
mod spec;
pub mod trial;

pub use error::*;
#[cfg(target_os = "linux")]
pub use linux::*;
pub use spec::*;

/// Removes a folder, if it exists, and follows no link in it.
#[cfg(not(target_os = "linux"))]
pub fn remove_tree(folder: &std::path::Path) -> std::io::Result<()> {
    match std::fs::remove_dir_all(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
