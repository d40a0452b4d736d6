//! Checks the code for macOS where there is no Apple SDK.

use anyhow::{Context, Result, ensure};

const TARGET: &str = "aarch64-apple-darwin";

/// A check links nothing, so the C of ring, SQLite and zstd is given to a compiler that does
/// nothing. All Rust code is checked against the target's own standard library and `libc`.
pub(crate) fn check() -> Result<()> {
    let mut cargo = crate::build::cargo();
    cargo.args(["clippy", "--locked", "--package", "tekrun", "--target", TARGET]);
    for tool in ["CC", "AR"] {
        cargo.env(format!("{tool}_{}", TARGET.replace('-', "_")), "true");
    }
    // The step program is for Linux, and takes minutes to build.
    cargo.env("TEKRUN_STEP_ARCHITECTURES", "");
    let status = cargo.args(["--", "-D", "warnings"]).status().context("cannot run cargo")?;
    ensure!(status.success(), "the check fails; it needs `rustup target add {TARGET}`");
    Ok(())
}
