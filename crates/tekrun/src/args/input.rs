//! The flags of `run` that say how its files are to be read.

use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::{named_folder, named_text};

#[derive(Debug, Args)]
pub(crate) struct InputArgs {
    /// Start this one of the runs in the files
    #[arg(long = "run", value_name = "NAME", conflicts_with_all = ["pipeline", "task"])]
    pub(crate) runs: Vec<String>,
    /// Set the params in a YAML or JSON file of names and values
    #[arg(long = "param-file", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) param_files: Vec<PathBuf>,
    /// Set a variable of Pipelines-as-Code, such as {{ revision }}
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = named_text)]
    pub(crate) variables: Vec<(String, String)>,
    /// Use the Task, Pipeline or StepAction in a file in place of the remote one of that name
    #[arg(long = "use", value_name = "[NAME=]FILE", value_parser = copy, conflicts_with = "cluster")]
    pub(crate) copies: Vec<(Option<String>, PathBuf)>,
}

fn copy(text: &str) -> Result<(Option<String>, PathBuf), &'static str> {
    let named = named_folder(text).ok().filter(|(name, _)| !name.contains('/'));
    Ok(named.map_or((None, text.into()), |(name, file)| (Some(name), file)))
}
