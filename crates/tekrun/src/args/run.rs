//! The flags of `run`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueEnum, ValueHint};
use serde::{Deserialize, Serialize};
use tekrun_diagnosis::Platform;
use tekrun_image::Rewrite;
use tekrun_local::Allow;

use super::input::InputArgs;
use super::{FolderArg, Output, Place, RuntimeChoice, Selection, named_folder, named_text};

#[derive(Debug, Args)]
pub(crate) struct RunArgs {
    /// Files, folders, or - for standard input
    #[arg(value_name = "PATH", required = true, value_hint = ValueHint::AnyPath)]
    pub(crate) paths: Vec<PathBuf>,
    /// Run this Pipeline, and none of the runs in the files
    #[arg(long, value_name = "NAME", conflicts_with = "task")]
    pub(crate) pipeline: Option<String>,
    /// Run this Task, and none of the runs in the files
    #[arg(long, value_name = "NAME")]
    pub(crate) task: Option<String>,
    /// Set a param. An array is a,b and an object is k:v,k:v, or either is JSON
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = named_text)]
    pub(crate) params: Vec<(String, String)>,
    #[command(flatten)]
    pub(crate) input: InputArgs,
    /// Give a workspace a private copy of a folder, without the files that git ignores. DIR:all
    /// includes those, and DIR:rw lets steps write to the folder itself
    #[arg(short, long = "workspace", value_name = "NAME[/SUB]=DIR", value_parser = FolderArg::parse, conflicts_with = "cluster")]
    pub(crate) workspaces: Vec<FolderArg>,
    #[command(flatten)]
    pub(crate) selection: Selection,
    /// Make a Secret from the files in a folder
    #[arg(long = "secret", value_name = "NAME=DIR", value_parser = named_folder)]
    pub(crate) secrets: Vec<(String, PathBuf)>,
    /// Use another image, repository, path prefix or registry
    #[arg(long = "image", value_name = "OLD=NEW", conflicts_with = "cluster")]
    pub(crate) images: Vec<Rewrite>,
    /// Run every image as this platform
    #[arg(long, value_name = "OS/ARCH", conflicts_with = "cluster")]
    pub(crate) platform: Option<Platform>,
    /// Ask no server, and use only cached images and references
    #[arg(long, conflicts_with = "cluster")]
    pub(crate) offline: bool,
    #[command(flatten)]
    pub(crate) runtime: RuntimeChoice,
    /// Let the tasks do this to the machine
    #[arg(long, value_name = "WHAT", value_delimiter = ',', conflicts_with = "cluster")]
    pub(super) allow: Vec<Permission>,
    /// How many tasks may run at once
    #[arg(long, value_name = "N", default_value = "32", value_parser = jobs, conflicts_with = "cluster")]
    pub(crate) jobs: NonZeroUsize,
    /// Print what would run, and run nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    #[command(flatten)]
    pub(crate) output: Output,
    #[command(flatten)]
    pub(crate) place: Place,
}

impl RunArgs {
    pub(crate) fn allow(&self) -> Allow {
        Allow {
            host_path: self.allow.contains(&Permission::HostPath),
            privileged: self.allow.contains(&Permission::Privileged),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub(super) enum Permission {
    HostPath,
    Privileged,
}

fn jobs(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "write a whole number of at least 1")
}
