//! One module for each command.

mod run;

use crate::args::Command;
use crate::exit::{Exit, Failure, Result};
use crate::notice::Notice;

pub(crate) fn dispatch(command: Command) -> Result<Exit> {
    match command {
        Command::Run(args) => run::run(&args),
    }
}

/// This starts threads, so it comes after [`tekrun_sandbox::enter`].
fn runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Runtime::new()
        .map_err(|error| Failure::broken(Notice::error(format!("cannot start threads: {error}"))))
}
