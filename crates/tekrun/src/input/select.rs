//! Which runs to start.

use std::collections::HashSet;

use tekrun_engine::Run;
use tekrun_model::kubernetes::ObjectMeta;
use tekrun_model::{Defaults, Kind, Metadata, PipelineRef, PipelineRun, TaskRef, TaskRun};

use super::candidate::Origin;
use super::objects::{Objects, place_of_name};
use crate::args::RunArgs;
use crate::notice::{Notice, quoted};
use crate::view::units::count;

type Selected<'a> = (Run, Origin<'a>);

/// A run of the definition that a flag names; else the runs in the files; else a run of the only
/// Pipeline, or of the only Task.
pub(super) fn runs<'a>(
    objects: &'a Objects,
    args: &RunArgs,
    defaults: &Defaults,
) -> Result<Vec<Selected<'a>>, Notice> {
    let has = |kind| !objects.of_kind(kind).is_empty();
    let (kind, name) = match (&args.pipeline, &args.task) {
        (Some(name), _) => (Kind::Pipeline, Some(name)),
        (_, Some(name)) => (Kind::Task, Some(name)),
        _ if has(Kind::PipelineRun) || has(Kind::TaskRun) || !args.input.runs.is_empty() => {
            return written(objects, &args.input.runs);
        }
        _ if has(Kind::Pipeline) => (Kind::Pipeline, None),
        _ if has(Kind::Task) => (Kind::Task, None),
        _ => {
            return Err(Notice::error("there is nothing to run")
                .help("give a file with a PipelineRun, a TaskRun, a Pipeline or a Task"));
        }
    };
    let (mut run, origin) = bare(objects, kind, name.map(String::as_str))?;
    match &mut run {
        Run::Task(run) => run.set_defaults(defaults),
        Run::Pipeline(run) => run.set_defaults(defaults),
        Run::Custom(_) => {}
    }
    Ok(vec![(run, origin)])
}

/// A run goes by its `name`, or by its `generateName` without the last dash.
fn known_as(run: &Run) -> &str {
    let ObjectMeta { name, generate_name, .. } = run.metadata();
    name.as_ref().or(generate_name.as_ref()).map_or("", |it| it.trim_end_matches('-'))
}

/// The runs in the files that are `chosen`, or with no choice all.
fn written<'a>(objects: &'a Objects, chosen: &[String]) -> Result<Vec<Selected<'a>>, Notice> {
    let mut all = Vec::from_iter(objects.runs().map(|(run, it)| (run, Origin::Written(it))));
    let chosen = Vec::from_iter(chosen.iter().map(|it| it.trim_end_matches('-')));
    let names = Vec::from_iter(all.iter().map(|(run, _)| known_as(run)));
    if let Some(name) = chosen.iter().find(|name| !names.contains(name)) {
        let notice = Notice::error(format!("the files hold no run `{name}`"));
        return Err(notice.choosing_from(name, &names));
    }
    if chosen.is_empty() {
        leave_out_children(&mut all);
    } else {
        all.retain(|(run, _)| chosen.contains(&known_as(run)));
    }
    Ok(all)
}

/// The output of an earlier run lists its children, which it would start once more itself.
fn leave_out_children(all: &mut Vec<Selected<'_>>) {
    let pipelines = all.iter().filter(|(run, _)| run.kind() == Kind::PipelineRun);
    let parents: HashSet<String> = pipelines.map(|(it, _)| it.metadata().name().into()).collect();
    let is_child = |(run, _): &mut Selected<'_>| {
        let mut owners = run.metadata().owner_references.iter().flatten();
        owners.any(|it| it.kind == "PipelineRun" && parents.contains(&it.name))
    };
    let children = all.extract_if(.., is_child).count();
    if children > 0 {
        let left_out = count(children, "run");
        Notice::note(format!("left out {left_out} that a PipelineRun of the files had started"))
            .print();
    }
}

fn flag(kind: Kind) -> String {
    format!("--{kind}").to_lowercase()
}

fn bare<'a>(objects: &'a Objects, kind: Kind, name: Option<&str>) -> Result<Selected<'a>, Notice> {
    let all = objects.of_kind(kind);
    let names: Vec<&str> = all.iter().map(|(metadata, _)| metadata.name()).collect();
    let fitting: Vec<_> =
        all.iter().filter(|(it, _)| name.is_none_or(|name| name == it.name())).collect();
    match (&fitting[..], name) {
        ([(metadata, document)], _) if metadata.name().is_empty() => {
            Err(Notice::error(format!("a {kind} needs a `name` to be run"))
                .at(place_of_name(document), ""))
        }
        ([(metadata, document)], _) => Ok((generate(kind, metadata), Origin::Generated(document))),
        (_, None) => Err(Notice::error(format!("the files hold {} {kind}s and no run", all.len()))
            .help(format!("choose one with `{} NAME`: {}", flag(kind), quoted(&names)))),
        ([], Some(name)) => {
            let notice = Notice::error(format!("the files hold no {kind} `{name}`"));
            let other = if kind == Kind::Task { Kind::Pipeline } else { Kind::Task };
            if objects.of_kind(other).iter().any(|(metadata, _)| metadata.name() == name) {
                return Err(notice.help(format!("that is a {other}; use `{} {name}`", flag(other))));
            }
            Err(notice.choosing_from(name, &names))
        }
        (several, Some(name)) => {
            let notice = Notice::error(format!("the {kind} `{name}` is in several namespaces"))
                .help("leave all but one of them out");
            Err(several.iter().fold(notice, |notice, (_, it)| notice.at(place_of_name(it), "")))
        }
    }
}

fn generate(kind: Kind, definition: &ObjectMeta) -> Run {
    /// What a name's 63 characters leave beside `-run-xxxxx`.
    const LONGEST: usize = 53;
    let name = definition.name().to_owned();
    let stem = name.chars().take(LONGEST).collect::<String>();
    let metadata = ObjectMeta {
        generate_name: Some(format!("{}-run-", stem.trim_end_matches(['.', '-']))),
        namespace: definition.namespace.clone(),
        ..ObjectMeta::default()
    };
    if kind == Kind::Pipeline {
        let mut run = PipelineRun::new(metadata, Default::default());
        run.spec.pipeline_ref = Some(PipelineRef { name, ..PipelineRef::default() });
        run.into()
    } else {
        let mut run = TaskRun::new(metadata, Default::default());
        run.spec.task_ref = Some(TaskRef { name, ..TaskRef::default() });
        run.into()
    }
}
