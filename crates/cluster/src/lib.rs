//! Carries out the engine's decisions on Kubernetes.
//!
//! This crate holds the controller and its webhooks, what installs them, and a client for the
//! runs in a cluster. It decides nothing about a run: a rule of Tekton's belongs in the model or
//! the engine.

pub mod names;
pub mod settings;
