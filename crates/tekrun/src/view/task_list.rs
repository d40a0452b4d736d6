//! The live list of tasks.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tekrun_engine::Run;

use super::forest::Forest;
use super::row::{Row, State, Subject};
use crate::term::cells;
use crate::term::style::{self, paint};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

/// At most `most` rows. If the tasks are too many, the last row counts those that matter least.
pub(super) fn draw(forest: &Forest, most: usize, columns: usize, now: Timestamp) -> Vec<String> {
    let (mut rows, mut tallies) = (Vec::new(), BTreeMap::new());
    for root in forest.roots() {
        let family = forest.rows(root);
        if matches!(root.run, Run::Pipeline(_)) && !root.run.status().is_done() {
            tallies.insert(rows.len(), tally(&family));
        }
        rows.extend(family);
    }
    let (shown, hidden) = choose(&rows, most);

    let turn = usize::try_from(now.as_millisecond() / 100 % 10).unwrap_or(0);
    let draw = |at: &usize| {
        let (row, spinner) = (&rows[*at], paint(style::BUSY, SPINNER[turn]));
        let mark = if row.state() == State::Running { spinner } else { row.state().mark() };
        let [name, time, remarks] = row.cells(&mark, now);
        [cells::fit(&name, columns / 2), time, tallies.get(at).cloned().unwrap_or(remarks)]
    };
    let mut lines = cells::table(&shown.iter().map(draw).collect::<Vec<_>>());
    if !hidden.is_empty() {
        let counts = hidden.iter().map(|(state, count)| format!("{count} {}", state.word()));
        lines.push(paint(style::DIM, format!("  … and {}", counts.collect::<Vec<_>>().join(", "))));
    }
    lines
}

fn tally(family: &[Row<'_>]) -> String {
    let tasks =
        || family.iter().filter(|it| !matches!(it.subject, Subject::Run(Run::Pipeline(_), _)));
    let done = tasks().filter(|row| row.state().is_over()).count();
    paint(style::DIM, format!("{done}/{} done", tasks().count()))
}

/// The positions of the rows to show, and how many of each state are left out.
fn choose(rows: &[Row<'_>], most: usize) -> (Vec<usize>, BTreeMap<State, usize>) {
    // A row is as pressing as the most pressing below it, so that none is shown without its parent.
    let mut ranks: Vec<(State, usize)> = rows.iter().map(Row::state).zip(0..).collect();
    let (mut parents, mut failures) = (Vec::new(), 0);
    for (at, row) in rows.iter().enumerate() {
        // Failures never go away, and must leave room for what is running.
        failures += usize::from(ranks[at].0 == State::Failed);
        if ranks[at].0 == State::Failed && failures > most / 3 {
            ranks[at].0 = State::Tolerated;
        }
        parents.truncate(row.depth);
        for parent in &parents {
            let parent: usize = *parent;
            ranks[parent].0 = ranks[parent].0.min(ranks[at].0);
        }
        parents.push(at);
    }
    ranks.sort_unstable();
    let count = if rows.len() > most { most.saturating_sub(1) } else { rows.len() };
    let (shown, left_out) = ranks.split_at(count);
    let mut shown: Vec<usize> = shown.iter().map(|(_, at)| *at).collect();
    shown.sort_unstable();
    let mut hidden = BTreeMap::new();
    for (_, at) in left_out {
        *hidden.entry(rows[*at].state()).or_default() += 1;
    }
    (shown, hidden)
}
