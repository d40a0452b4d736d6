//! The flag that chooses what runs containers.

use clap::Args;

#[derive(Debug, Args)]
pub(crate) struct RuntimeChoice {
    /// What runs the containers
    #[arg(long, env = "TEKRUN_RUNTIME", default_value = "native", value_parser = runtime)]
    pub(crate) runtime: Runtime,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Runtime {
    Native,
}

fn runtime(text: &str) -> Result<Runtime, &'static str> {
    match text {
        "native" | "" => Ok(Runtime::Native),
        "docker" => Err("tekrun cannot run containers through Docker; use `native`, in \
            --runtime or in TEKRUN_RUNTIME"),
        _ => Err("the only runtime is `native`"),
    }
}
