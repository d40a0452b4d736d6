//! The command line: reads files and flags, calls the other crates, and shows what they say.
//!
//! It holds no rule of Tekton's and starts no container itself. `input` turns files and flags into
//! runs, `view` turns runs and log bytes into text, whatever carries the runs out, and `commands`
//! ties those to this machine or a cluster, whose runs `records` reads.

mod args;
mod commands;
mod data;
mod exit;
mod input;
mod notice;
mod records;
mod term;
mod view;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    tekrun_local::Runtime::take_over();
    let outcome = commands::dispatch(args::Cli::parse().command);
    outcome.unwrap_or_else(exit::Failure::report).into()
}
