//! `tekrun doctor`.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tekrun_diagnosis::Platform;
use tekrun_image::{CacheError, Images};
use tekrun_local::{Home, Store};
use tekrun_sandbox::{Check, Verdict};
use tempfile::TempDir;

use crate::args::RuntimeChoice;
use crate::exit::{Exit, Result};
use crate::term::style::{self, paint};
use crate::term::{self, cells, text};
use crate::view::units;

/// Less than one image with a compiler needs.
const LITTLE_SPACE: u64 = 1_000_000_000;

pub(super) fn doctor(choice: &RuntimeChoice) -> Result<Exit> {
    let home = super::home()?;
    let sandbox = super::enter(choice.runtime);
    let mut checks = vec![sound("runtime", format!("native, on {}", Platform::host()))];
    let scratch = scratch_in(home.state());
    match (&sandbox, &scratch) {
        (Ok(sandbox), Ok(scratch)) => {
            checks.extend(super::executor()?.block_on(sandbox.checks(scratch.path())))
        }
        (Err(cause), _) => checks.push(cause.into()),
        (Ok(_), Err(_)) => {}
    }
    checks.push(folder("runs", home.state(), &scratch, || {
        let tried = Store::open(&home).and_then(|_| home.check_execution());
        tried.err().map(|error| (Verdict::Failure, error.to_string()))
    }));
    checks.push(folder("images", home.cache(), &scratch_in(home.cache()), || image_flaw(&home)));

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

/// How bad it is, and a whole message with its remedy.
type Flaw = (Verdict, String);

fn image_flaw(home: &Home) -> Option<Flaw> {
    match Images::open(home.images(), Default::default()).and_then(|images| images.check()) {
        Ok(()) => None,
        // The host image still runs, and so does any other whose layers delete nothing.
        Err(error @ CacheError::NoWhiteouts { .. }) => Some((Verdict::Warning, error.to_string())),
        Err(error) => Some((Verdict::Failure, error.to_string())),
    }
}

/// `try_out` is called only if the folder can be written.
fn folder(
    name: &'static str,
    path: &Path,
    scratch: &io::Result<TempDir>,
    try_out: impl FnOnce() -> Option<Flaw>,
) -> Check {
    let flawed = |verdict, finding, remedy: &str| Check {
        verdict,
        remedy: Some(remedy.to_owned()),
        ..sound(name, finding)
    };
    let place = path.display();
    if let Err(error) = scratch {
        let finding = format!("cannot write to {place}: {error}");
        return flawed(Verdict::Failure, finding, "set TEKRUN_HOME to a folder of your own");
    }
    match (try_out(), free_space(path)) {
        (Some((verdict, finding)), _) => Check { verdict, ..sound(name, finding) },
        (None, Some(free @ ..LITTLE_SPACE)) => flawed(
            Verdict::Warning,
            format!("kept in {place}, which has only {} free", units::bytes(free)),
            "run `tekrun prune`, or set TEKRUN_HOME to a folder on a larger disk",
        ),
        (None, _) => sound(name, format!("kept in {place}")),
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
