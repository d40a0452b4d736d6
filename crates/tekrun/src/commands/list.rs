//! `tekrun list`.

use std::iter;

use jiff::Timestamp;
use tekrun_engine::Run;
use tekrun_model::Metadata;

use crate::args::Format;
use crate::data;
use crate::exit::Result;
use crate::notice::Notice;
use crate::records::Records;
use crate::term::cells::Columns;
use crate::term::style::{self, paint};
use crate::term::{self, text};
use crate::view::forest::short_uid;
use crate::view::row::State;
use crate::view::units;

/// How many rows are lined up and printed at a time.
const ROWS_AT_ONCE: usize = 1000;

pub(super) fn list(records: &dyn Records, format: Option<Format>) -> Result<()> {
    if let Some(format) = format {
        return data::stream(records.exact_roots()?, format);
    }
    let now = Timestamp::now();
    let mut rows = records.roots()?.map(|run| run.map(|run| row(&run, now))).peekable();
    if rows.peek().is_none() {
        Notice::note("there are no runs").print();
        return Ok(());
    }
    let titles = ["NAME", "UID", "KIND", "STATUS", "STARTED", "DURATION"];
    let mut rows = iter::once(Ok(titles.map(|title| paint(style::BOLD, title)))).chain(rows);
    let mut columns = Columns::default();
    loop {
        let batch = rows.by_ref().take(ROWS_AT_ONCE).collect::<Result<Vec<_>>>()?;
        let lines = String::from_iter(columns.lines(&batch).into_iter().map(|line| line + "\n"));
        if batch.is_empty() || term::print_more(&lines)?.is_break() {
            return Ok(());
        }
    }
}

fn row(run: &Run, now: Timestamp) -> [String; 6] {
    let (state, metadata) = (State::of(run), run.metadata());
    let status = Some(run.status().reason()).filter(|it| !it.is_empty()).unwrap_or("Queued");
    let created = metadata.creation_timestamp.as_ref();
    [
        text::line(metadata.name()),
        short_uid(run),
        run.kind().to_string(),
        paint(state.style(), text::line(status)),
        created.map_or("-".to_owned(), |time| units::ago(now.duration_since(time.0))),
        run.elapsed(now).map_or("-".to_owned(), units::duration),
    ]
}
