//! What a resume keeps, and why it runs the rest.

use tekrun_engine::Run;
use tekrun_engine::resume::{self, Entry, Identity, Ledger, Why};

use super::forest::{abbreviate, indexed, join};
use crate::term::{cells, text};

/// What becomes of a task and why, unless it simply runs for the first time.
pub(super) fn remark(entry: &Entry) -> Option<String> {
    match (&entry.why, entry.kept_from()) {
        (_, Some(run)) => {
            Some(format!("kept: it succeeded in {} and has not changed", abbreviate(&run.uid)))
        }
        (None | Some(Why::NeverRan), _) => None,
        (Some(why), _) => Some(format!("not kept: {why}")),
    }
}

/// `resumes NAME (UID)`, if the run does.
pub(super) fn origin(run: &Run) -> Option<String> {
    let Identity { name, uid } = resume::predecessor(run.metadata())?;
    Some(text::line(&format!("resumes {name} ({})", abbreviate(&uid))))
}

/// A line for each task, for `--dry-run`.
pub(crate) fn table(ledger: &Ledger) -> String {
    let mut rows = Vec::new();
    add_rows(ledger, "", &mut rows);
    cells::table(&rows).join("\n") + "\n"
}

fn add_rows(ledger: &Ledger, outer: &str, rows: &mut Vec<[String; 2]>) {
    for entry in &ledger.entries {
        let path = join(outer, &indexed(&entry.task, entry.index));
        let remark = remark(entry).unwrap_or_else(|| format!("not kept: {}", Why::NeverRan));
        rows.push([path.clone(), text::line(&remark)]);
        entry.inner().filter(|_| entry.why.is_some()).inspect(|inner| add_rows(inner, &path, rows));
    }
}
