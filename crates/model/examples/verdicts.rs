//! Compares what this crate admits with what Tekton admitted.
//!
//! `cargo run -p tekrun-model --example verdicts -- FOLDER` reads `FOLDER/verdicts.json`, which
//! maps the paths of files below it to `{"admitted": true}` or `{"admitted": false}`. With
//! `--verbose` after the folder it prints every diagnostic.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs, io};

use tekrun_model::{Diagnostic, Source, read};

#[derive(serde::Deserialize)]
struct Verdict {
    admitted: bool,
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut arguments = env::args_os().skip(1);
    let folder = PathBuf::from(arguments.next().ok_or("usage: verdicts FOLDER [--verbose]")?);
    let is_verbose = arguments.any(|argument| argument == "--verbose");
    let load = |name: &str| fs::read(folder.join(name)).map_err(|error| format!("{name}: {error}"));
    let verdicts: BTreeMap<String, Verdict> = serde_json::from_slice(&load("verdicts.json")?)?;

    let mut out = io::stdout().lock();
    let mut failed = 0;
    for (name, verdict) in &verdicts {
        let diagnostics = match Source::new(name, load(name)?) {
            Ok(source) => read(&source).diagnostics,
            Err(error) => vec![error],
        };
        let agrees = verdict.admitted != diagnostics.iter().any(Diagnostic::is_error);
        if !agrees {
            failed += 1;
            let tekton = if verdict.admitted { "admits" } else { "refuses" };
            writeln!(out, "FAILED {name}: only Tekton {tekton} it")?;
        }
        for diagnostic in diagnostics.iter().filter(|_| is_verbose || !agrees) {
            writeln!(out, "  {diagnostic}")?;
        }
    }
    writeln!(out, "{} passed, {failed} failed", verdicts.len() - failed)?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
