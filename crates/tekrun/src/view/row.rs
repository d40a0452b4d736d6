//! One line of the task list or of the summary.

use anstyle::Style;
use jiff::{SignedDuration, Timestamp};
use tekrun_engine::{Run, Status, reason};
use tekrun_model::{CONTINUE, Condition, PipelineTask, SkippedTask, StepState, TaskRun, Verdict};

use super::forest::join;
use super::units;
use crate::term::style::{self, paint};
use crate::term::{cells, text};

/// How a run, a task or a step stands, with the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
    Failed,
    Running,
    Queued,
    Waiting,
    /// It failed, and what it is part of goes on.
    Tolerated,
    Cancelled,
    Interrupted,
    Succeeded,
    Skipped,
    NeverStarted,
}

impl State {
    pub(crate) fn of(run: &Run) -> Self {
        Self::of_condition(run.status().condition())
    }

    pub(crate) fn of_condition(condition: Option<&Condition>) -> Self {
        let Some(condition) = condition else { return Self::Queued };
        match condition.status {
            Verdict::Open => Self::Running,
            Verdict::Succeeded => Self::Succeeded,
            Verdict::Failed => Self::of_failure(&condition.reason),
        }
    }

    fn of_failure(reason: &str) -> Self {
        match reason {
            reason::task::CANCELLED | reason::pipeline::CANCELLED => Self::Cancelled,
            reason::task::FAILURE_IGNORED | reason::step::CONTINUED => Self::Tolerated,
            reason::INTERRUPTED => Self::Interrupted,
            _ => Self::Failed,
        }
    }

    fn of_step(step: &StepState) -> Self {
        match step.termination_reason.as_str() {
            _ if step.running.is_some() => Self::Running,
            _ if step.terminated.is_none() => Self::Waiting,
            reason::step::COMPLETED => Self::Succeeded,
            reason::step::SKIPPED => Self::Skipped,
            reason => Self::of_failure(reason),
        }
    }

    fn looks(self) -> (&'static str, char, Style) {
        match self {
            Self::Failed => ("failed", '✗', style::BAD),
            Self::Running => ("running", '●', style::BUSY),
            Self::Queued => ("queued", '○', style::DIM),
            Self::Waiting => ("waiting", '·', style::DIM),
            Self::Tolerated => ("failed (ignored)", '!', style::ODD),
            Self::Cancelled => ("cancelled", '■', style::ODD),
            Self::Interrupted => ("interrupted", '■', style::ODD),
            Self::Succeeded => ("succeeded", '✓', style::GOOD),
            Self::Skipped => ("skipped", '-', style::DIM),
            Self::NeverStarted => ("not run", '-', style::DIM),
        }
    }

    pub(crate) fn word(self) -> &'static str {
        self.looks().0
    }

    pub(crate) fn mark(self) -> String {
        paint(self.style(), self.looks().1)
    }

    pub(crate) fn style(self) -> Style {
        self.looks().2
    }

    pub(crate) fn is_over(self) -> bool {
        !matches!(self, Self::Running | Self::Queued | Self::Waiting)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    /// With the task that it carries out, if a pipeline started it.
    Run(&'a Run, Option<&'a PipelineTask>),
    Step(&'a StepState),
    Skipped(&'a SkippedTask),
    Waiting(&'a PipelineTask),
    NeverStarted,
}

pub(crate) struct Row<'a> {
    pub(crate) depth: usize,
    pub(crate) name: String,
    /// As in [`Entry::path`](super::forest::Entry::path).
    pub(crate) path: String,
    pub(crate) subject: Subject<'a>,
    /// In a resumed run: whether the task was kept, and why. The run of one that was is a stand-in
    /// with results, and with no UID, steps or times.
    pub(crate) resumption: Option<String>,
}

impl<'a> Row<'a> {
    pub(super) fn new(depth: usize, name: &str, parent: &str, subject: Subject<'a>) -> Self {
        let name = text::line(name);
        Self { depth, path: join(parent, &name), name, subject, resumption: None }
    }

    pub(crate) fn state(&self) -> State {
        match self.subject {
            Subject::Run(run, task) => match State::of(run) {
                State::Failed if task.is_some_and(|it| it.on_error == CONTINUE) => State::Tolerated,
                state => state,
            },
            Subject::Step(step) => State::of_step(step),
            Subject::Skipped(_) => State::Skipped,
            Subject::Waiting(_) => State::Waiting,
            Subject::NeverStarted => State::NeverStarted,
        }
    }

    pub(super) fn elapsed(&self, now: Timestamp) -> Option<SignedDuration> {
        match self.subject {
            Subject::Run(run, _) => run.elapsed(now),
            Subject::Step(step) => match (&step.running, &step.terminated) {
                (Some(running), _) => Some(now.duration_since(running.started_at?)),
                (_, Some(ended)) if self.state() != State::Skipped => {
                    Some(ended.finished_at?.duration_since(ended.started_at?))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// The mark and the name, the time, and the remarks.
    pub(super) fn cells(&self, mark: &str, now: Timestamp) -> [String; 3] {
        let (state, name) = (self.state(), &self.name);
        let name = match state {
            _ if self.depth == 0 => paint(style::BOLD, name),
            _ if state.style() == style::DIM => paint(style::DIM, name),
            _ => name.clone(),
        };
        let remarks =
            match Vec::from_iter(self.remarks().into_iter().chain(self.resumption.clone()))
                .join(", ")
            {
                none if none.is_empty() => none,
                remarks => {
                    let is_calm = matches!(state, State::Running | State::Succeeded);
                    let style = if is_calm { style::DIM } else { state.style() };
                    paint(style, cells::fit(&text::line(&remarks), 200))
                }
            };
        let time = self.elapsed(now).map(units::duration).unwrap_or_default();
        [format!("{}{mark} {name}", "  ".repeat(self.depth)), format!("{time:>6}"), remarks]
    }

    pub(crate) fn remarks(&self) -> Vec<String> {
        let state = self.state();
        let word = state.word().to_owned();
        match self.subject {
            Subject::Run(run, task) => {
                let progress = match run {
                    Run::Task(run) if state == State::Running => Some(current_step(run)),
                    _ if matches!(state, State::Running | State::Succeeded) => None,
                    _ if is_timed_out(run) && state == State::Failed => {
                        Some("timed out".to_owned())
                    }
                    _ => Some(word),
                };
                progress.into_iter().chain(attempts(run)).chain(combination(run, task)).collect()
            }
            Subject::Step(step) => match (state, &step.terminated) {
                (State::Running | State::Succeeded, _) => Vec::new(),
                (State::Failed | State::Tolerated, Some(ended)) => {
                    vec![word, format!("exit code {}", ended.exit_code)]
                }
                _ => vec![word],
            },
            Subject::Skipped(skip) => vec![format!("skipped: {}", skip.reason)],
            Subject::Waiting(task) => match Vec::from_iter(task.dependencies()).join(", ") {
                none if none.is_empty() => vec![word],
                others => vec![format!("after {others}")],
            },
            Subject::NeverStarted => vec![word],
        }
    }
}

fn is_timed_out(run: &Run) -> bool {
    matches!(run.status().reason(), reason::task::TIMED_OUT | reason::pipeline::TIMED_OUT)
}

fn current_step(run: &TaskRun) -> String {
    let steps = &run.status.steps;
    match steps.iter().zip(1..).find(|(step, _)| step.terminated.is_none()) {
        Some((step, number)) if step.running.is_some() || number > 1 => match steps.len() {
            1 => step.name.clone(),
            count => format!("{} (step {number}/{count})", step.name),
        },
        _ => "starting".to_owned(),
    }
}

fn attempts(run: &Run) -> Option<String> {
    let Run::Task(run) = run else { return None };
    match run.status.retries_status.len() {
        0 => None,
        failed if run.status.is_done() => Some(format!("{} attempts", failed + 1)),
        failed => Some(format!("attempt {} of {}", failed + 1, i64::from(run.spec.retries) + 1)),
    }
}

/// The params that set one run of a matrix apart.
pub(crate) fn combination(run: &Run, task: Option<&PipelineTask>) -> Option<String> {
    let task = task.filter(|task| task.fan_out().is_some())?;
    let own =
        run.params().iter().filter(|param| task.params.iter().all(|it| it.name != param.name));
    let own = own.map(|param| format!("{}={}", param.name, param.value.strings().join(",")));
    Some(own.collect::<Vec<_>>().join(" "))
}
