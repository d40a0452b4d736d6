//! Which runs `TASK` means.

use std::collections::HashSet;

use tekrun_engine::Run;
use tekrun_model::Metadata;

use crate::notice::Notice;
use crate::view::containers;
use crate::view::forest::{Entry, Forest};
use crate::view::row::{Row, Subject};

/// The runs whose logs are wanted, as they stand.
pub(in crate::commands) struct Selection<'a> {
    /// In the order in which they were created.
    pub(in crate::commands) entries: Vec<&'a Entry>,
    /// Whether all have ended, and no more can come.
    pub(in crate::commands) has_ended: bool,
    /// How many tasks are wanted, started or not.
    count: usize,
}

/// `build/test[2]` as `build/test`.
fn without_indices(path: &str) -> String {
    let names = path.split('/').map(|name| name.split('[').next().unwrap_or(name));
    names.collect::<Vec<_>>().join("/")
}

/// What a user may call a row.
fn names(row: &Row<'_>) -> Vec<String> {
    let mut names = match row.subject {
        Subject::Step(_) => return Vec::new(),
        Subject::Run(run, _) => vec![run.metadata().name().to_owned()],
        _ => Vec::new(),
    };
    for name in [&row.path, &row.name].into_iter().filter(|_| row.depth > 0) {
        names.extend([name.clone(), without_indices(name)]);
    }
    names
}

/// Whether rows with new names may yet come of this one.
fn may_unfold(row: &Row<'_>) -> bool {
    match row.subject {
        Subject::Run(Run::Pipeline(run), _) => run.status.conditions.is_empty(),
        Subject::Waiting(task) => {
            task.fan_out().is_some() || task.pipeline_ref.is_some() || task.pipeline_spec.is_some()
        }
        _ => false,
    }
}

impl<'a> Selection<'a> {
    /// A name that fits nothing is refused, unless it may fit later and the caller `can_wait`.
    pub(in crate::commands) fn new(
        forest: &'a Forest,
        task: Option<&str>,
        can_wait: bool,
    ) -> Result<Self, Notice> {
        let rows: Vec<Row<'_>> = forest.roots().flat_map(|root| forest.rows(root)).collect();
        let (mut wanted, mut inside) = (Vec::new(), None);
        for row in rows.iter().filter(|row| !matches!(row.subject, Subject::Step(_))) {
            inside.take_if(|depth| row.depth <= *depth);
            if task.is_none_or(|task| names(row).iter().any(|name| name == task)) {
                inside.get_or_insert(row.depth);
            }
            wanted.extend(inside.map(|_| row));
        }
        let may_come = rows.iter().any(may_unfold);
        if let Some(task) = task.filter(|_| wanted.is_empty() && !(can_wait && may_come)) {
            return Err(unknown(&rows, task));
        }
        let uids: HashSet<&str> = (wanted.iter())
            .filter_map(|row| match row.subject {
                Subject::Run(run, _) => Some(run.metadata().uid()),
                _ => None,
            })
            .collect();
        let entries = forest.entries().iter().filter(|it| uids.contains(it.run.metadata().uid()));
        Ok(Self {
            entries: entries.collect(),
            has_ended: !may_come && wanted.iter().all(|row| row.state().is_over()),
            count: wanted.len(),
        })
    }

    /// Whether there are several, or may be by the end if the caller `can_wait`.
    pub(in crate::commands) fn has_several_containers(&self, can_wait: bool) -> bool {
        let may_retry = |entry: &&Entry| matches!(&entry.run, Run::Task(it) if it.spec.retries > 0);
        let may_grow = !self.has_ended && (self.count > 1 || self.entries.iter().any(may_retry));
        let known = self.entries.iter().flat_map(|entry| containers::of(&entry.run));
        known.count() > 1 || (can_wait && may_grow)
    }
}

fn unknown(rows: &[Row<'_>], task: &str) -> Notice {
    let run = rows.first().map_or("", |root| &root.name);
    let notice = Notice::error(format!("the run `{run}` has no task `{task}`"));
    let all: Vec<String> = rows.iter().flat_map(names).collect();
    if let Some(name) = tekrun_model::suggest(task, all.iter().map(String::as_str)) {
        return notice.help(format!("did you mean `{name}`?"));
    }
    let tasks = rows.iter().filter(|row| row.depth > 0 && !names(row).is_empty());
    let mut paths: Vec<String> = tasks.map(|row| without_indices(&row.path)).collect();
    paths.dedup();
    notice.choosing_from(task, &paths.iter().map(String::as_str).collect::<Vec<_>>())
}
