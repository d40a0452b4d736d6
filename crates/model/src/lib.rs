//! Tekton's types, defaults and validation, and YAML with source positions.
//!
//! This crate says what a Tekton file means and whether Tekton would admit it. It does no I/O and
//! decides nothing about a run. The types are those of `tekton.dev/v1`; older versions are
//! converted as they are read.

mod duration;
mod matrix;
mod merge;
mod problem;
mod types;
pub mod variables;

pub use duration::{Duration, InvalidDuration};
pub use matrix::Combination;
pub use merge::merge_resources;
pub use problem::{FieldPath, Problem, Segment, suggest};
pub use types::*;

/// The Kubernetes types that Tekton's own embed.
pub mod kubernetes {
    pub use k8s_openapi::ByteString;
    pub use k8s_openapi::api::core::v1::*;
    pub use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
    pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
    pub use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
}
