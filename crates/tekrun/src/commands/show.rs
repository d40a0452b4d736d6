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
    let family = records.family(&records.find(&args.target.run)?)?;
    match args.data_format() {
        Some(format) => data::print(&family, format),
        None => term::print(&summary(records, family)),
    }
}

pub(super) fn summary(records: &dyn Records, runs: impl IntoIterator<Item = Run>) -> String {
    let tail = |source: &_| records.tail(source);
    view::summary::draw(&runs.into_iter().collect(), &tail, Timestamp::now())
}
