//! `tekrun show`.

use jiff::Timestamp;
use tekrun_engine::Run;

use crate::args::ShowArgs;
use crate::exit::Result;
use crate::records::Records;
use crate::{data, term, view};

pub(super) fn show(args: &ShowArgs) -> Result<()> {
    let records = &*super::records(&args.target.place)?;
    if args.wants_graph() {
        return term::print(&tekrun_ui::mermaid(&super::ui::describe(records, &args.target.run)?));
    }
    let run = records.find(&args.target.run)?;
    match args.data_format() {
        Some(format) => data::print(&records.exact_family(&run)?, format),
        None => term::print(&(summary(records, records.family(&run)?) + &copies(records, &run)?)),
    }
}

/// What the summary says about the copies of the user's folders.
pub(super) fn copies(records: &dyn Records, run: &Run) -> Result<String> {
    Ok(view::copies::draw(run, &records.copy_reports(run)?))
}

pub(super) fn summary(records: &dyn Records, runs: impl IntoIterator<Item = Run>) -> String {
    let tail = |source: &_| records.tail(source);
    view::summary::draw(&runs.into_iter().collect(), &tail, Timestamp::now())
}
