//! `tekrun doctor`.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tekrun_image::Images;
use tekrun_local::{Runtime, Store};
use tekrun_sandbox::{Check, Verdict};
use tempfile::TempDir;

use super::runtime::{self, Tried};
use crate::args::RuntimeChoice;
use crate::exit::{Exit, Result};
use crate::term::style::{self, paint};
use crate::term::{self, cells, text};
use crate::view::units;

/// Less than one image with a compiler needs.
const LITTLE_SPACE: u64 = 1_000_000_000;

pub(super) fn doctor(choice: &RuntimeChoice) -> Result<Exit> {
    let home = super::home()?;
    let tried = runtime::try_out(choice.runtime, &home);
    let (mut checks, scratch) = (choice_checks(&tried), scratch_in(home.state()));
    match (&tried.runtime, &scratch) {
        #[cfg(target_os = "linux")]
        (Some(Runtime::Native(sandbox)), Ok(scratch)) => {
            checks.extend(super::executor()?.block_on(sandbox.checks(scratch.path())));
        }
        (Some(Runtime::Docker(daemon)), _) => {
            checks.extend(super::executor()?.block_on(daemon.checks()));
        }
        _ => {}
    }
    checks.push(folder("runs", home.state(), &scratch, || {
        let opened = Store::open(&home).and_then(|_| home.check_execution());
        opened.err().map(|error| (Verdict::Failure, error.to_string()))
    }));
    checks.push(folder("images", home.cache(), &scratch_in(home.cache()), || {
        let opened = Images::open(home.images(), Default::default());
        opened.err().map(|error| (Verdict::Failure, error.to_string()))
    }));

    let can_run = checks.iter().all(|check| check.verdict != Verdict::Failure);
    let rows: Vec<_> = checks.iter().flat_map(rows).collect();
    let verdict = if can_run { "Containers can run here." } else { "Containers cannot run here." };
    term::print(&format!("{}\n\n{verdict}\n", cells::table(&rows).join("\n")))?;
    Ok(if can_run { Exit::Success } else { Exit::Broken })
}

/// Which runtime it is, and why it is not another.
fn choice_checks(Tried { runtime, sandbox, daemon }: &Tried) -> Vec<Check> {
    let chosen = runtime.as_ref().map(|runtime| {
        let (name, platform) = (runtime.daemon().map(ToString::to_string), runtime.platform());
        let why = if sandbox.is_some() { ", as the sandbox cannot work" } else { "" };
        Check::sound(
            "runtime",
            format!("{}, on {platform}{why}", name.as_deref().unwrap_or("native")),
        )
    });
    let verdict = if runtime.is_some() { Verdict::Warning } else { Verdict::Failure };
    let sandbox =
        sandbox.iter().map(|it| Check::flawed("namespaces", verdict, it.to_string(), it.remedy()));
    chosen.into_iter().chain(sandbox).chain(daemon.iter().map(Check::from)).collect()
}

fn scratch_in(folder: &Path) -> io::Result<TempDir> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    tempfile::Builder::new().prefix("doctor").tempdir_in(folder)
}

/// How bad it is, and a whole message with its remedy.
type Flaw = (Verdict, String);

/// `try_out` is called only if the folder can be written.
fn folder(
    name: &'static str,
    path: &Path,
    scratch: &io::Result<TempDir>,
    try_out: impl FnOnce() -> Option<Flaw>,
) -> Check {
    let flawed = |verdict, finding: String, remedy| Check::flawed(name, verdict, finding, remedy);
    let place = path.display();
    if let Err(error) = scratch {
        let finding = format!("cannot write to {place}: {error}");
        return flawed(Verdict::Failure, finding, "set TEKRUN_HOME to a folder of your own");
    }
    match (try_out(), free_space(path)) {
        (Some((verdict, finding)), _) => Check { verdict, ..Check::sound(name, finding) },
        (None, Some(free @ ..LITTLE_SPACE)) => flawed(
            Verdict::Warning,
            format!("kept in {place}, which has only {} free", units::bytes(free)),
            "run `tekrun prune --older-than 0s`, or set TEKRUN_HOME to a folder on a larger disk",
        ),
        (None, _) => Check::sound(name, format!("kept in {place}")),
    }
}

/// Nothing for a file system that has no size.
fn free_space(path: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(path).ok().filter(|disk| disk.f_blocks > 0)?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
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
