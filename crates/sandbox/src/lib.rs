//! A pod's containers in Linux namespaces, with no daemon or root.
//!
//! This crate starts containers from folders that are already on disk. It knows nothing of
//! Kubernetes, Tekton's files or registries, and it limits no resources.
//!
//! A program calls `take_over` first in `main`, and `enter` before it starts a thread. The
//! `Sandbox` that this gives starts pods, and a `Pod` starts containers. The types that describe
//! them exist on every system; what runs them exists on Linux alone.

mod error;
#[cfg(target_os = "linux")]
mod linux;
mod spec;

pub use error::*;
#[cfg(target_os = "linux")]
pub use linux::*;
pub use spec::*;
