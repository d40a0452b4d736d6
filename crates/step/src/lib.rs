//! What happens around one step, inside its container.
//!
//! This crate holds what can only be done beside the step: reading results, step `when`,
//! `onError`, timeouts, credentials, signals, and finding out why a command will not start. It
//! knows nothing of pipelines, images or namespaces, and uses no async runtime.

pub mod layout;
mod protocol;

pub use protocol::*;
