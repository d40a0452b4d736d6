//! What runs the containers.

/// Runs the containers of a session.
pub type Runtime = tekrun_sandbox::Sandbox;
