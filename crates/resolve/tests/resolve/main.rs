//! Each resolver against a server in the test's process, behind which real `git` serves.
#![cfg(test)]

mod fetching;
mod git;
mod server;
mod support;
