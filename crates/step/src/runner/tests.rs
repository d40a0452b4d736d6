//! Runs steps with real processes, under a temporary root in place of a container's.

mod credentials;
mod diagnosis;
mod files;
mod pod;
mod processes;
mod references;
