//! What went into a run and what came out.

use maud::{Markup, html};

use super::focus::Scene;
use super::parts::{facts, pairs, source};
use crate::Run;

pub(super) fn of_root(scene: &Scene<'_>) -> Markup {
    let run = scene.root;
    let time =
        |time: Option<jiff::Timestamp>| time.map(|it| format!("{it:.0}")).unwrap_or_default();
    let start = time(run.period.map(|it| it.start));
    let end = time(run.period.filter(|_| run.status.mark.is_over()).map(|it| it.end));
    html! {
        div #details .details {
            (data(run))
            (facts(&run.kind, &[("UID", &run.uid), ("Started", &start), ("Ended", &end)]))
            (pairs("Labels", &run.labels))
        }
    }
}

pub(super) fn of_task(run: &Run, scene: &Scene<'_>) -> Markup {
    let pod = scene.attempt.map_or("", |(_, attempt)| &attempt.pod);
    let image = scene.container.map_or("", |container| &container.image);
    let names = [("Name", &*run.object), ("Runs", &run.definition), ("Pod", pod), ("Image", image)];
    html! {
        section #task-details .card .details aria-label="Details of the task" {
            (data(run))
            (source("Source of the step", scene.container.and_then(|it| it.source.as_ref())))
            (facts(&run.kind, &names))
        }
    }
}

fn data(run: &Run) -> Markup {
    html! {
        (pairs("Params", &run.params))
        (pairs("Results", &run.results))
        (source("Source", run.source.as_ref()))
    }
}
