//! `tekrun list`.

use jiff::Timestamp;
use tekrun_engine::Run;
use tekrun_model::Metadata;

use crate::args::Format;
use crate::data;
use crate::exit::Result;
use crate::notice::Notice;
use crate::records::Records;
use crate::term::style::{self, paint};
use crate::term::{self, cells, text};
use crate::view::forest::short_uid;
use crate::view::row::State;
use crate::view::units;

pub(super) fn list(records: &dyn Records, format: Option<Format>) -> Result<()> {
    let runs = records.list()?;
    if let Some(format) = format {
        return data::print(&runs, format);
    }
    if runs.is_empty() {
        Notice::note("there are no runs").print();
        return Ok(());
    }
    let titles = ["NAME", "UID", "KIND", "STATUS", "STARTED", "DURATION"];
    let (mut rows, now) = (vec![titles.map(|title| paint(style::BOLD, title))], Timestamp::now());
    rows.extend(runs.iter().map(|run| row(run, now)));
    term::print(&(cells::table(&rows).join("\n") + "\n"))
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
