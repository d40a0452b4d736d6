//! Resumes a run with `tekrun resume`, as a local run needs a process of its own.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::{self, JoinHandle};

use tekrun_engine::Run;
use tekrun_model::Metadata;
use tekrun_ui::Problem;

use crate::commands::{POLL, cannot, resume};
use crate::exit::{Exit, Result};
use crate::records::Records;

/// How much of what the command prints is kept. A refusal comes first, and a run's log later.
const MOST_PRINTED: u64 = 64 << 10;

pub(super) struct Resumer {
    program: PathBuf,
    flags: Vec<String>,
}

impl Resumer {
    pub(super) fn new(flags: Vec<String>) -> Result<Self> {
        let program = std::env::current_exe().map_err(cannot("find this program"))?;
        Ok(Self { program, flags })
    }

    /// Gives the new run's UID as soon as there is one. The command goes on by itself.
    pub(super) fn resume(&self, records: &dyn Records, run: &Run) -> Result<String, Problem> {
        let earlier = kin(records, run)?;
        let command = self.start(run.metadata().uid()).map_err(cannot("start `tekrun resume`"))?;
        loop {
            let has_ended = command.is_finished();
            if let Some(new) = kin(records, run)?.difference(&earlier).next() {
                return Ok(new.clone());
            } else if has_ended {
                break;
            }
            thread::sleep(POLL);
        }
        let outcome = command.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let (status, printed) = outcome.map_err(cannot("wait for `tekrun resume`"))?;
        Err(match printed.trim() {
            "" => Problem::Broken(format!("`tekrun resume` started no run ({status})")),
            _ => super::problem(status.code() == Some(Exit::Refused as i32), &printed),
        })
    }

    fn start(&self, uid: &str) -> io::Result<JoinHandle<io::Result<(ExitStatus, String)>>> {
        let mut command = Command::new(&self.program);
        command.args(["resume", "--detached"]).args(&self.flags).args(["--", uid]);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        thread::Builder::new().spawn(move || reap(command.spawn()?))
    }
}

fn reap(mut child: Child) -> io::Result<(ExitStatus, String)> {
    let mut printed = Vec::new();
    let read = child.stderr.take().map_or(Ok(0), |mut stderr| {
        (&mut stderr).take(MOST_PRINTED).read_to_end(&mut printed)?;
        io::copy(&mut stderr, &mut io::sink())
    });
    let status = child.wait()?;
    read.map(|_| (status, String::from_utf8_lossy(&printed).into_owned()))
}

/// The UIDs of all that resumes tie a run to. Only one of those runs at a time.
fn kin(records: &dyn Records, run: &Run) -> Result<HashSet<String>> {
    Ok(resume::kin(run, &records.lineage(run)?).map(|it| it.metadata().uid().to_owned()).collect())
}
