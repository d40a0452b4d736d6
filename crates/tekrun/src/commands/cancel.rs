//! `tekrun cancel`.

use tekrun_engine::Run;
use tekrun_local::Store;
use tekrun_model::Metadata;

use super::POLL;
use crate::exit::Result;
use crate::notice::Notice;
use crate::term::{self, text};
use crate::view::containers;
use crate::view::row::State;

pub(super) fn cancel(store: &Store, run: &str, graceful: bool) -> Result<()> {
    let run = store.find(run)?;
    let title = format!("{} {}", run.kind(), text::line(run.metadata().name()));
    if run.status().is_done() {
        Notice::note(format!("{title} had already ended: {}", State::of(&run).word())).print();
        return Ok(());
    }
    // If its process has just died, the store says so next.
    store.cancel(&run, graceful)?;
    let family = loop {
        let family = store.family(run.metadata().uid())?;
        if family.iter().all(|run| is_gone(store, run)) {
            break family;
        }
        std::thread::sleep(POLL);
    };
    match family.first().map_or(State::Cancelled, State::of) {
        State::Cancelled => term::print(&format!("{title} was cancelled\n")),
        state => term::print(&format!("{title} has ended: {}\n", state.word())),
    }
}

/// A run is marked as ended first, and then its containers get some time to end by themselves.
fn is_gone(store: &Store, run: &Run) -> bool {
    run.status().is_done() && !containers::of(run).iter().any(|it| store.is_recording(&it.source))
}
