//! `tekrun doctor`.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tekrun_diagnosis::Platform;
use tekrun_local::{Home, Store};
use tekrun_sandbox::{Check, Verdict};
use tempfile::TempDir;

use crate::args::Runtime;
use crate::exit::{Exit, Result};
use crate::term::style::{self, paint};
use crate::term::{self, cells, text};

pub(super) fn doctor(runtime: Runtime) -> Result<Exit> {
    let sandbox = super::enter(runtime);
    let home = Home::from_env()?;
    let mut checks = vec![sound("runtime", format!("native, on {}", Platform::host()))];
    let scratch = scratch_in(home.state());
    match (&sandbox, &scratch) {
        (Ok(sandbox), Ok(scratch)) => {
            checks.extend(super::executor()?.block_on(sandbox.checks(scratch.path())))
        }
        (Err(cause), _) => checks.push(cause.into()),
        (Ok(_), Err(_)) => {}
    }
    checks.push(match (&scratch, Store::open(&home)) {
        (Ok(_), Err(error)) => {
            Check { verdict: Verdict::Failure, ..sound("runs", error.to_string()) }
        }
        _ => folder("runs", home.state(), &scratch),
    });
    checks.push(folder("images", home.cache(), &scratch_in(home.cache())));

    let can_run = checks.iter().all(|check| check.verdict != Verdict::Failure);
    let rows: Vec<_> = checks.iter().flat_map(rows).collect();
    let verdict = if can_run { "Containers can run here." } else { "Containers cannot run here." };
    term::print(&format!("{}\n\n{verdict}\n", cells::table(&rows).join("\n")))?;
    Ok(if can_run { Exit::Success } else { Exit::Broken })
}

fn sound(name: &'static str, finding: String) -> Check {
    Check { name, verdict: Verdict::Ok, finding, remedy: None }
}

fn scratch_in(folder: &Path) -> io::Result<TempDir> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    tempfile::Builder::new().prefix("doctor").tempdir_in(folder)
}

fn folder(name: &'static str, path: &Path, scratch: &io::Result<TempDir>) -> Check {
    match scratch {
        Ok(_) => sound(name, format!("kept in {}", path.display())),
        Err(error) => Check {
            name,
            verdict: Verdict::Failure,
            finding: format!("cannot write to {}: {error}", path.display()),
            remedy: Some("set TEKRUN_HOME to a folder of your own".to_owned()),
        },
    }
}

fn rows(check: &Check) -> impl Iterator<Item = [String; 2]> {
    let mark = match check.verdict {
        Verdict::Ok => paint(style::GOOD, '✓'),
        Verdict::Warning => paint(style::ODD, '!'),
        Verdict::Failure => paint(style::BAD, '✗'),
    };
    let remedy = check.remedy.iter().map(|remedy| {
        [String::new(), format!("{} {}", paint(style::BUSY, "help:"), text::line(remedy))]
    });
    [[format!("{mark} {}", check.name), text::line(&check.finding)]].into_iter().chain(remedy)
}
