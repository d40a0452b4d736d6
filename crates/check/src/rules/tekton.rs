//! `tekton`: what the webhook would refuse, and what would fail a run before its first pod.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;
use tekrun_engine::{Catalog, Invalid, Settings, Wanted, pipeline, task};
use tekrun_model::{Diagnostic, Document, Reading, Resource, read_node};

use crate::load::Object;
use crate::workload::tekton::Shelf;
use crate::{Finding, Rule};

struct Admitted<'a> {
    shelf: &'a Shelf<'a>,
    documents: HashMap<*const Object, Document>,
}

pub(crate) fn judge(shelf: &Shelf<'_>) -> Vec<Finding> {
    // A rendering of a template has stand-ins where Tekton would see values.
    let whole = shelf.all.par_iter().filter(|object| !object.is_rendering());
    let readings: Vec<(&Object, Reading)> =
        whole.map(|it| (*it, read_node(&it.source, it.node.clone()))).collect();
    let (mut findings, mut admitted) = (Vec::new(), Admitted { shelf, documents: HashMap::new() });
    for (object, mut reading) in readings {
        let errors = reading.diagnostics.iter().filter(|it| it.is_error());
        findings.extend(errors.filter_map(|error| finding(object, object, error)));
        admitted
            .documents
            .extend(reading.documents.pop().map(|document| (object as *const _, document)));
    }
    findings.extend(shelf.all.iter().flat_map(|object| admitted.doom(object).unwrap_or_default()));
    let mut lines = HashSet::new();
    findings.retain(|it| lines.insert((it.place.file().to_owned(), it.place.line())));
    findings
}

/// There is none for a value that another tool has yet to fill in.
fn finding(subject: &Object, holder: &Object, error: &Diagnostic) -> Option<Finding> {
    let written = holder.source.slice(&error.span);
    let is_open = ["{{", "${"].iter().any(|mark| written.contains(mark));
    (!is_open).then(|| {
        Finding::error(Rule::Tekton, holder.root().place_of(error.span.clone()), &error.message)
            .about(subject.title())
            .remedy(error.help.clone().unwrap_or_default())
    })
}

impl<'a> Admitted<'a> {
    fn document(&self, object: &Object) -> Option<&Document> {
        self.documents.get(&(object as *const _))
    }

    fn doom(&self, object: &'a Object) -> Option<Vec<Finding>> {
        let mut catalog = Catalog::default();
        let invalid: Invalid = match &self.document(object)?.resource {
            Resource::Pipeline(own) => {
                let named = own.spec.all_tasks().filter_map(|task| task.task_ref.as_ref());
                let wanted = Vec::from_iter(named.map(|it| Wanted::Task(it.name.clone())));
                self.fill(&mut catalog, object, |_| wanted.clone());
                pipeline::check(own, &catalog).err()?
            }
            Resource::PipelineRun(run) => {
                self.fill(&mut catalog, object, |catalog| {
                    catalog.wanted_by_pipeline(run).into_iter().collect()
                });
                let named = run.spec.pipeline_ref.as_ref();
                if named.is_some_and(|it| {
                    !it.resolver.is_empty() || !catalog.pipelines.contains_key(&it.name)
                }) {
                    return None;
                }
                pipeline::check_run(run, &catalog).err()?
            }
            Resource::TaskRun(run) => {
                let is_whole = self.fill(&mut catalog, object, |catalog| {
                    catalog.wanted_by_task(run).into_iter().collect()
                });
                let invalid = task::check(run, &catalog, &Settings::default()).err()?;
                let is_remote =
                    invalid.problems.iter().any(|it| it.path.to_string().ends_with(".resolver"));
                (is_whole && !is_remote).then_some(invalid)?
            }
            _ => return None,
        };
        let holder = match &invalid.object {
            Some((kind, name)) if object.kind() != kind.to_string() => {
                self.shelf.named(&kind.to_string(), name, object).ok()?
            }
            _ => object,
        };
        let document = self.document(holder)?;
        Some(
            invalid
                .problems
                .iter()
                .filter_map(|it| finding(object, holder, &document.locate(it)))
                .collect(),
        )
    }

    /// Adds what is wanted for as long as there is more, and tells whether all of it was found.
    fn fill(
        &self,
        catalog: &mut Catalog,
        from: &Object,
        wanted: impl Fn(&Catalog) -> Vec<Wanted>,
    ) -> bool {
        let (mut asked, mut is_whole) = (std::collections::BTreeSet::new(), true);
        let mut due = Vec::new();
        while let Some(next) = due.pop().or_else(|| {
            due.extend(wanted(catalog).into_iter().filter(|it| asked.insert(it.clone())));
            due.pop()
        }) {
            let (kind, name) = match next {
                Wanted::Task(name) => ("Task", name),
                Wanted::Pipeline(name) => ("Pipeline", name),
                Wanted::StepAction(name) => ("StepAction", name),
                Wanted::ServiceAccount(_) | Wanted::Secret(_) => continue,
            };
            let found = self.shelf.named(kind, &name, from).ok().and_then(|it| self.document(it));
            match found.map(|it| it.resource.clone()) {
                Some(Resource::Task(it)) => drop(catalog.tasks.insert(name, *it)),
                Some(Resource::Pipeline(it)) => drop(catalog.pipelines.insert(name, *it)),
                Some(Resource::StepAction(it)) => drop(catalog.step_actions.insert(name, *it)),
                _ => is_whole = false,
            }
        }
        is_whole
    }
}
