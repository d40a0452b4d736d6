//! Pulls from a registry that runs inside the test.
#![cfg(test)]

mod cache;
mod faults;
mod hostile;
mod layers;
mod logins;
mod manifests;
mod processes;
mod slow;
mod stamps;
mod support;
