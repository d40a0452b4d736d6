//! Carries the engine's decisions out on this machine, and keeps the runs.
