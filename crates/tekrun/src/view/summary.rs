//! How a run went: its tasks, its results, and why it failed.

use jiff::Timestamp;
use tekrun_engine::{Run, reason};
use tekrun_local::LogSource;
use tekrun_model::{Metadata, Value};

use super::forest::{Entry, Forest, short_uid};
use super::row::{Row, State, Subject};
use super::{resumption, units};
use crate::term::lines::{Filter, Lines};
use crate::term::style::{self, paint};
use crate::term::{cells, text};

/// How many of a failed container's lines are shown.
const LAST_LINES: usize = 10;
/// After so many lines the first has left the screen, and is said again.
const SCREENFUL: usize = 40;
/// How many failures are explained.
const MOST_FAILURES: usize = 10;
/// How much of a line or of a result is shown.
const WIDEST: usize = 300;

/// Gives the end of a container's log.
pub(crate) type Tail<'a> = &'a dyn Fn(&LogSource) -> Vec<u8>;

/// The summary of each root, with an empty line between them.
pub(crate) fn draw(forest: &Forest, tail: Tail<'_>, now: Timestamp) -> String {
    let summaries = forest.roots().map(|root| of_root(forest, root, tail, now).join("\n") + "\n");
    summaries.collect::<Vec<_>>().join("\n")
}

fn of_root(forest: &Forest, root: &Entry, tail: Tail<'_>, now: Timestamp) -> Vec<String> {
    let rows = forest.rows(root);
    let mut lines = vec![headline(&root.run, now)];
    let below = rows.iter().skip(1).map(|row| row.cells(&row.state().mark(), now));
    lines.extend(cells::table(&below.collect::<Vec<_>>()));

    let results: Vec<_> = rows.iter().flat_map(results).collect();
    if !results.is_empty() {
        lines.extend([String::new(), paint(style::BOLD, "Results")]);
        lines.extend(cells::table(&results));
    }

    let uid = short_uid(&root.run);
    let failures: Vec<_> = rows.iter().filter_map(|row| Some((row, causes(row)?))).collect();
    for (row, (run, causes)) in failures.iter().take(MOST_FAILURES) {
        lines.push(String::new());
        lines.extend(failure(row, run, causes, tail, &uid));
    }
    if let more @ 1.. = failures.len().saturating_sub(MOST_FAILURES) {
        let more = units::count(more, "more failure");
        lines.extend([String::new(), format!("{more}; see `tekrun show {uid} -o yaml`")]);
    }
    if lines.len() > SCREENFUL {
        lines.extend([String::new(), headline(&root.run, now)]);
    }
    lines
}

fn headline(run: &Run, now: Timestamp) -> String {
    let (state, name) = (State::of(run), text::line(run.metadata().name()));
    let mut line = format!("{} {} {}", state.mark(), run.kind(), paint(style::BOLD, name));
    line += &format!(" {}", paint(state.style(), state.word()));
    if let Some(elapsed) = run.elapsed(now) {
        let preposition = match state {
            State::Succeeded => "in",
            State::Running => "for",
            _ => "after",
        };
        line += &format!(" {preposition} {}", units::duration(elapsed));
    }
    if let Run::Task(run) = run
        && let failed @ 1.. = run.status.retries_status.len()
    {
        line += &format!(", on attempt {}", failed + 1);
    }
    let origin = resumption::origin(run).map(|it| format!(", which {it}")).unwrap_or_default();
    format!("{line} {}", paint(style::DIM, format!("({}){origin}", short_uid(run))))
}

/// A value on one line.
pub(super) fn value(value: &Value) -> String {
    let whole = match value {
        Value::String(text) => text.strip_suffix('\n').unwrap_or(text).to_owned(),
        _ => serde_json::json!(value).to_string(),
    };
    cells::fit(&text::line(&whole), WIDEST)
}

fn results(row: &Row<'_>) -> Vec<[String; 2]> {
    let Subject::Run(run, _) = row.subject else { return Vec::new() };
    let task =
        if row.depth == 0 { String::new() } else { paint(style::DIM, format!("{}.", row.path)) };
    let cells = |(name, it): (&str, &Value)| [format!("  {task}{}", text::line(name)), value(it)];
    run.results().into_iter().map(cells).collect()
}

/// The lines of a run's message, if they tell of a failure and say more than its rows do.
pub(crate) fn causes<'a>(row: &Row<'a>) -> Option<(&'a Run, Vec<&'a str>)> {
    let Subject::Run(run, _) = row.subject else { return None };
    let is_cause = match row.state() {
        State::Failed | State::Tolerated => true,
        State::Interrupted => row.depth == 0,
        _ => false,
    };
    let is_tally =
        |line: &&str| matches!(run, Run::Pipeline(_)) && line.starts_with("Tasks Completed:");
    let lines: Vec<&str> = run.status().message().lines().skip_while(is_tally).collect();
    (is_cause && !lines.is_empty()).then_some((run, lines))
}

fn failure(row: &Row<'_>, run: &Run, causes: &[&str], tail: Tail<'_>, root: &str) -> Vec<String> {
    let name = if row.depth == 0 { &row.name } else { &row.path };
    let mut causes = causes.iter().map(|line| text::line(line));
    let (mark, cause) = (row.state().mark(), causes.next().unwrap_or_default());
    let mut lines = vec![format!("{mark} {}: {cause}", paint(style::BOLD, name))];
    lines.extend(causes.map(|line| format!("  {line}")));

    let (culprits, explained) = (culprits(run), lines.len());
    for source in &culprits {
        let shown = last_lines(&tail(source));
        if culprits.len() > 1 && !shown.is_empty() {
            lines.push(paint(style::DIM, format!("  {}:", text::line(&source.container))));
        }
        lines.extend(shown.iter().map(|line| format!("  {} {line}", paint(style::DIM, '│'))));
    }
    if lines.len() > explained {
        let task = match row.path.as_str() {
            "" => String::new(),
            path if path.contains('[') => format!(" '{path}'"),
            path => format!(" {path}"),
        };
        lines.push(format!("  {} tekrun logs {root}{task}", paint(style::DIM, "all of it:")));
    }
    lines
}

/// The step that ended the last attempt, and the sidecars that had died by then.
fn culprits(run: &Run) -> Vec<LogSource> {
    let Run::Task(run) = run else { return Vec::new() };
    let is_innocent = [reason::step::COMPLETED, reason::step::SKIPPED, reason::step::CONTINUED, ""];
    let step = run.status.steps.iter().find(|it| !is_innocent.contains(&&*it.termination_reason));
    let sidecars = (run.status.sidecars.iter())
        .filter(|sidecar| sidecar.terminated.as_ref().is_some_and(|it| it.exit_code != 0));
    let names = step.map(|it| &it.container).into_iter().chain(sidecars.map(|it| &it.container));
    let (uid, attempt) = (run.metadata.uid(), run.status.retries_status.len());
    names.map(|name| LogSource { uid: uid.to_owned(), attempt, container: name.clone() }).collect()
}

fn last_lines(bytes: &[u8]) -> Vec<String> {
    let (mut lines, mut shown) = (Lines::new("", Filter::Colours), Vec::new());
    lines.push(bytes.trim_ascii_end(), &mut shown);
    lines.finish(&mut shown);
    let shown = String::from_utf8_lossy(&shown);
    let all: Vec<&str> = shown.lines().collect();
    let last = all.iter().skip(all.len().saturating_sub(LAST_LINES));
    last.map(|line| cells::fit(line, WIDEST)).collect()
}
