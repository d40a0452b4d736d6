//! Timeouts. Zero means none, and no part of a run may outlast the whole.

use super::{Report, each};
use crate::{Duration, FieldPath, PipelineRunSpec, Timeouts};

pub(super) fn not_negative(
    timeout: Option<Duration>,
    at: &FieldPath,
    field: &str,
    report: &mut Report,
) {
    if let Some(timeout) = timeout.filter(|timeout| timeout.0.is_negative()) {
        let cause = format!("the timeout {timeout} is negative");
        report.refuse(at.field(field), cause, "give a positive one, or `0s` for none");
    }
}

pub(super) fn of_pipeline_run(run: &PipelineRunSpec, at: &FieldPath, report: &mut Report) {
    let timeouts = run.timeouts.clone().unwrap_or_default();
    parts_fit_the_whole(&timeouts, &at.field("timeouts"), report);

    let (field, bound) = match timeouts.tasks {
        Some(tasks) => ("tasks", Some(tasks)),
        None => ("pipeline", timeouts.pipeline),
    };
    for (task, at) in each(&run.task_run_specs, at, "taskRunSpecs") {
        not_negative(task.timeout, &at, "timeout", report);
        if let (Some(own), Some(bound)) = (task.timeout, bound)
            && bound.limit().is_some_and(|limit| own.0 > limit)
        {
            let cause = format!("the timeout {own} is longer than `timeouts.{field}`, {bound}");
            report.refuse(at.field("timeout"), cause, format!("raise `timeouts.{field}`"));
        }
    }
}

fn parts_fit_the_whole(timeouts: &Timeouts, at: &FieldPath, report: &mut Report) {
    let parts = [("tasks", timeouts.tasks), ("finally", timeouts.finally)];
    for (field, timeout) in parts.into_iter().chain([("pipeline", timeouts.pipeline)]) {
        not_negative(timeout, at, field, report);
    }
    let Some(whole) = timeouts.pipeline.filter(|whole| !whole.0.is_negative()) else { return };
    let remedy = "raise `timeouts.pipeline`, which has a default even when it is not written";
    let mut each_fits = true;
    for (field, part) in parts.into_iter().filter(|_| whole != Duration::NONE) {
        let length = match part {
            Some(Duration::NONE) => "0s (no timeout)".to_owned(),
            Some(part) if part > whole => part.to_string(),
            _ => continue,
        };
        let cause = format!("{length} is longer than the pipeline's timeout, {whole}");
        report.refuse(at.field(field), cause, remedy);
        each_fits = false;
    }
    if let (Some(tasks), Some(finally)) = (timeouts.tasks, timeouts.finally)
        && each_fits
        && tasks.0.saturating_add(finally.0) > whole.0
    {
        let cause = format!(
            "the timeouts of tasks and finally, {tasks} + {finally}, add up to more than the \
             pipeline's, {whole}"
        );
        report.refuse(at.field("tasks"), cause, "raise `timeouts.pipeline` to at least their sum");
    }
}
