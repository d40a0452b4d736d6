//! `tekrun cancel`.

use std::time::Instant;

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
    let mut hint_at = Some(Instant::now() + UNNOTICED).filter(|_| !graceful);
    let family = loop {
        let family = records.family(&run)?;
        if family.iter().all(|run| is_gone(records, run)) {
            break family;
        }
        if hint_at.take_if(|at| *at < Instant::now()).is_some() {
            let notice = Notice::note(
                "the run has not ended yet; the request is stored, so you need not wait",
            );
            notice.help("on a cluster, check that a controller is running for it").print();
        }
        std::thread::sleep(POLL);
    };
    match family.first().map_or(State::Cancelled, State::of) {
        State::Cancelled => term::print(&format!("{title} was cancelled\n")),
        state => term::print(&format!("{title} has ended: {}\n", state.word())),
    }
}
