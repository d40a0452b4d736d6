//! Tasks for those who build tekrun, run as `cargo xtask`.

#![expect(clippy::print_stderr, reason = "it tells its progress as cargo does")]

mod build;
mod layout;
mod macos;

use std::path::Path;

use anyhow::{Context, Result};
use clap::Parser;

use self::build::{ARCHITECTURES, Program};
use self::layout::Layout;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build target/tekrun-image.tar, an OCI layout for `tekrun install --push`
    Image {
        /// Build the controller for every architecture, and not only for this machine's
        #[arg(long)]
        all: bool,
        /// Leave the controller unoptimised, which reuses what `cargo build` has built
        #[arg(long)]
        debug: bool,
    },
    /// Lint the command line's Rust code as it is compiled for macOS, on any machine
    CheckMacos,
}

fn main() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask has no workspace")?;
    std::env::set_current_dir(root)?;
    match Task::parse() {
        Task::Image { all, debug } => image(root, all, debug),
        Task::CheckMacos => macos::check(),
    }
}

fn image(root: &Path, all: bool, debug: bool) -> Result<()> {
    ARCHITECTURES.iter().try_for_each(build::Architecture::check_compiler)?;

    let mut layout = Layout::default();
    for architecture in &ARCHITECTURES {
        let step = architecture.build(Program::Step)?;
        let controller = (all || architecture.is_host())
            .then(|| architecture.build(Program::Controller { debug }))
            .transpose()?;
        layout.add_image(architecture.name, &step, controller.as_deref())?;
    }
    let file = root.join("target/tekrun-image.tar");
    layout.write(&file).with_context(|| format!("cannot write {}", file.display()))?;
    eprintln!("wrote {}", file.display());
    Ok(())
}
