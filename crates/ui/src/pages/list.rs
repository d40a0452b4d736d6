//! The list of runs.

use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{current, icon, mark, prose, short, started};
use super::{Context, address, address_of};
use crate::{Mark, Run};

const PER_PAGE: usize = 50;
const STATES: [(&str, &str); 5] = [
    ("", "All"),
    ("running", "Running"),
    ("failed", "Failed"),
    ("stopped", "Stopped"),
    ("succeeded", "Succeeded"),
];

/// Which runs a link asks for.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Filter {
    /// Words, each of which a run must have.
    q: String,
    state: String,
    /// Counted from one.
    page: usize,
}

impl Filter {
    fn link(&self, state: &str, page: usize) -> String {
        let page = if page > 1 { page.to_string() } else { String::new() };
        address("/", &[("q", &self.q), ("state", state), ("page", &page)])
    }
}

fn settings(pairs: &[(String, String)]) -> impl Iterator<Item = String> {
    pairs.iter().map(|(name, value)| format!("{name}={value}"))
}

/// Labels count only for a word with `=`, as most runs have much the same ones.
fn has_words(run: &Run, words: &str) -> bool {
    let names = [&run.name, &run.definition, &run.kind].map(String::clone);
    let own = Vec::from_iter(names.into_iter().chain(settings(&run.params))).join(" ");
    let labels = Vec::from_iter(settings(&run.labels)).join(" ");
    let (own, labels) = (own.to_lowercase(), labels.to_lowercase());
    words.to_lowercase().split_whitespace().all(|word| {
        own.contains(word)
            || run.uid.starts_with(word)
            || word.contains('=') && labels.contains(word)
    })
}

fn is_in_state(run: &Run, state: &str) -> bool {
    let mark = match run.status.mark {
        Mark::Waiting => Mark::Running,
        Mark::Tolerated => Mark::Failed,
        mark => mark,
    };
    state.is_empty() || mark.name() == state
}

pub(crate) fn list(runs: &[Run], filter: &Filter, context: Context<'_>) -> Markup {
    let worded: Vec<&Run> = runs.iter().filter(|run| has_words(run, &filter.q)).collect();
    let in_state = |state| worded.iter().copied().filter(move |run| is_in_state(run, state));
    let matching: Vec<&Run> = in_state(&*filter.state).collect();
    let pages = matching.len().div_ceil(PER_PAGE).max(1);
    let page = filter.page.clamp(1, pages);
    html! {
        main #runs data-title="Runs" data-place=(context.place) data-poll="1000" {
            h1 { "Runs" }
            div .filters {
                label .search {
                    (icon("search"))
                    input #filter type="search" value=(filter.q) data-key="/" autocomplete="off"
                        aria-label="Filter the runs"
                        placeholder="Name, pipeline, param or label=value";
                    kbd aria-hidden="true" { "/" }
                }
                nav .tabs aria-label="State" {
                    @for (state, title) in STATES {
                        a href=(filter.link(state, 1))
                            aria-current=[current(state == filter.state)] {
                            (title) span .count { (in_state(state).count()) }
                        }
                    }
                }
            }
            @if matching.is_empty() {
                (nothing(runs.is_empty()))
            } @else {
                ol .card .runs {
                    @for run in matching.iter().skip((page - 1) * PER_PAGE).take(PER_PAGE) {
                        (row(run, context))
                    }
                }
            }
            @if pages > 1 {
                nav .pages aria-label="Pages" {
                    a .button href=[(page > 1).then(|| filter.link(&filter.state, page - 1))] {
                        "Newer"
                    }
                    "Page " (page) " of " (pages)
                    a .button href=[(page < pages).then(|| filter.link(&filter.state, page + 1))] {
                        "Older"
                    }
                }
            }
        }
    }
}

fn row(run: &Run, context: Context<'_>) -> Markup {
    html! {
        li id={ "run-" (run.uid) } {
            a href=(address_of(&run.uid)) data-item {
                (mark(run.status))
                span .what {
                    strong { (run.name) }
                    small {
                        (run.kind)
                        @if !run.definition.is_empty() { " of " (run.definition) }
                        " · " code { (short(&run.uid)) }
                        @if let Some(uid) = &run.resumed_from {
                            " · resumes " code { (short(uid)) }
                        }
                    }
                }
                span .how {
                    span .word data-mark=(run.status.mark.name()) { (run.status.word) }
                    small {
                        @match run.diagnosis.lines().next() {
                            Some(cause) => (prose(cause)),
                            None => (Vec::from_iter(settings(&run.params).take(8)).join(" · ")),
                        }
                    }
                }
                span .when { (started(run, context)) }
                span .length { (context.length(run.period)) }
            }
        }
    }
}

fn nothing(has_no_runs: bool) -> Markup {
    html! {
        div .card .empty {
            (icon(if has_no_runs { "graph" } else { "search" }))
            @if has_no_runs {
                h2 { "No runs yet" }
                p { "Start one with " code { "tekrun run" } ", and it appears here." }
            } @else {
                h2 { "No run matches" }
                p { a href="/" { "Show all runs" } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_must_have_every_word() {
        let run = Run {
            name: "ci-x7".to_owned(),
            uid: "12ab".to_owned(),
            params: vec![("branch".to_owned(), "Main".to_owned())],
            labels: vec![("team".to_owned(), "web".to_owned())],
            ..Run::default()
        };
        for words in ["", "CI", "branch=main 12", " team=web  x7 "] {
            assert!(has_words(&run, words), "{words}");
        }
        for words in ["ci other", "ab", "branch=web", "web"] {
            assert!(!has_words(&run, words), "{words}");
        }
    }
}
