//! `tekrun cancel`.

use std::time::Instant;

use tekrun_local::Process;
use tekrun_model::Metadata;

use super::{POLL, UNNOTICED, is_gone};
use crate::exit::Result;
use crate::notice::Notice;
use crate::records::Records;
use crate::term::{self, text};
use crate::view::row::State;

pub(super) fn cancel(records: &dyn Records, run: &str, graceful: bool) -> Result<()> {
    let run = records.find(run)?;
    let title = format!("{} {}", run.kind(), text::line(run.metadata().name()));
    if run.status().is_done() {
        Notice::note(format!("{title} had already ended: {}", State::of(&run).word())).print();
        return Ok(());
    }
    // If its process has just died, the store says so next.
    records.cancel(&run, graceful)?;
    let start = Instant::now();
    let mut has_explained = false;
    let family = loop {
        let family = records.family(&run)?;
        if family.iter().all(|run| is_gone(records, run)) {
            break family;
        }
        if !has_explained {
            // A graceful stop takes as long as the pipeline's `finally` does.
            let is_late = !graceful && start.elapsed() > UNNOTICED;
            let notice = explain_wait(records.process_of(&run)?, is_late);
            has_explained = notice.inspect(Notice::print).is_some();
        }
        std::thread::sleep(POLL);
    };
    match family.first().map_or(State::Cancelled, State::of) {
        State::Cancelled => term::print(&format!("{title} was cancelled\n")),
        state => term::print(&format!("{title} has ended: {}\n", state.word())),
    }
}

/// Says who is waited for, unless the run is about to end by itself.
fn explain_wait(process: Option<Process>, is_late: bool) -> Option<Notice> {
    let notice = match process {
        Some(process) if process.is_stopped || is_late => {
            Notice::note(format!("waiting for {process}, which carries the run out"))
                .help(process.remedy())
        }
        None if is_late => Notice::note("the run has not ended yet")
            .help("on a cluster, check that a controller is running for it"),
        _ => return None,
    };
    Some(notice.detail("the request is stored, so you need not wait"))
}
