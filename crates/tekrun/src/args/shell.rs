//! The flags of `shell`.

use std::path::PathBuf;

use clap::Args;

use super::named_folder;

#[derive(Debug, Args)]
pub(crate) struct ShellArgs {
    /// A name (its newest run), a unique prefix of a name or UID, or `last`
    pub(crate) run: String,
    /// A name in the pipeline, `OUTER/INNER` or `NAME[INDEX]`. Without it, the task that failed
    pub(crate) task: Option<String>,
    /// Enter this step, and not the one that failed
    #[arg(long, value_name = "NAME")]
    pub(crate) step: Option<String>,
    /// First run the task's earlier steps again, for what they leave outside claims
    #[arg(long)]
    pub(crate) replay: bool,
    /// Make a Secret from the files in a folder
    #[arg(long = "secret", value_name = "NAME=DIR", value_parser = named_folder)]
    pub(crate) secrets: Vec<(String, PathBuf)>,
    /// Run this, and not bash or sh
    #[arg(last = true, value_name = "COMMAND")]
    pub(crate) command: Vec<String>,
}
