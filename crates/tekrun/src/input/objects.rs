//! The objects in the files, which stand in for a cluster's.

use std::collections::{BTreeMap, BTreeSet};

use tekrun_engine::{Catalog, Run};
use tekrun_model::kubernetes::{ObjectMeta, PersistentVolumeClaim};
use tekrun_model::{Diagnostic, Document, FieldPath, Kind, Metadata, Problem, Resource};

use crate::notice::Notice;

/// Every document that tekrun has a use for, each once.
pub(super) struct Objects(Vec<Document>);

/// The kind and the metadata of an object that tekrun has a use for.
fn header(resource: &Resource) -> Option<(&'static str, &ObjectMeta)> {
    Some(match resource {
        Resource::Task(it) => ("Task", &it.metadata),
        Resource::Pipeline(it) => ("Pipeline", &it.metadata),
        Resource::StepAction(it) => ("StepAction", &it.metadata),
        Resource::TaskRun(it) => ("TaskRun", &it.metadata),
        Resource::PipelineRun(it) => ("PipelineRun", &it.metadata),
        Resource::Secret(it) => ("Secret", &it.metadata),
        Resource::ConfigMap(it) => ("ConfigMap", &it.metadata),
        Resource::ServiceAccount(it) => ("ServiceAccount", &it.metadata),
        Resource::PersistentVolumeClaim(it) => ("PersistentVolumeClaim", &it.metadata),
        _ => return None,
    })
}

/// The namespace, if one is written.
pub(super) fn namespace(metadata: &ObjectMeta) -> Option<&str> {
    metadata.namespace.as_deref().filter(|name| !name.is_empty())
}

/// The place of an object's name.
pub(super) fn place_of_name(document: &Document) -> Diagnostic {
    document.locate(&Problem::new(FieldPath::default().field("metadata").field("name"), ""))
}

impl Objects {
    pub(super) fn new(documents: Vec<Document>, notices: &mut Vec<Notice>) -> Self {
        super::secrets::remember_those_in(&documents);
        let (mut kept, mut other_kinds) = (Vec::<Document>::new(), BTreeSet::new());
        let mut positions = BTreeMap::new();
        for document in documents {
            let Some((kind, metadata)) = header(&document.resource) else {
                if let Resource::Other { kind, .. } = document.resource {
                    other_kinds.insert(kind);
                }
                continue;
            };
            let name = metadata.name();
            let key = (kind, metadata.namespace().to_owned(), name.to_owned());
            match kept.get(*positions.entry(key).or_insert(kept.len())) {
                // Each use of a `generateName` is an object of its own.
                Some(first) if !name.is_empty() => {
                    if first.resource != document.resource {
                        notices.push(
                            Notice::error(format!(
                                "the {kind} `{name}` is defined twice, differently"
                            ))
                            .at(place_of_name(&document), "defined again here")
                            .at(place_of_name(first), "first defined here")
                            .help("remove or rename one of them"),
                        );
                    }
                }
                _ => kept.push(document),
            }
        }
        if !other_kinds.is_empty() {
            let kinds = Vec::from_iter(other_kinds).join(", ");
            notices.push(Notice::note(format!("these kinds have no effect here: {kinds}")));
        }
        Self(kept)
    }

    /// The PipelineRuns and TaskRuns, in their order.
    pub(super) fn runs(&self) -> impl Iterator<Item = (Run, &Document)> {
        self.0.iter().filter_map(|document| match &document.resource {
            Resource::TaskRun(run) => Some((Run::Task(run.clone()), document)),
            Resource::PipelineRun(run) => Some((Run::Pipeline(run.clone()), document)),
            _ => None,
        })
    }

    /// The Tasks, Pipelines and StepActions.
    pub(super) fn definitions(&self) -> impl Iterator<Item = &Document> {
        self.0.iter().filter(|it| it.resource.definition().is_some())
    }

    /// The objects of one kind, in any namespace.
    pub(super) fn of_kind(&self, kind: Kind) -> Vec<(&ObjectMeta, &Document)> {
        let wanted = kind.to_string();
        let all = self.0.iter().filter_map(|document| {
            let (kind, metadata) = header(&document.resource)?;
            (kind == wanted).then_some((metadata, document))
        });
        all.collect()
    }

    /// What a run sees, by kind and name: the objects of its namespace, and those that name none.
    /// A run that names none sees all, and of namesakes the nearest.
    pub(super) fn seen_from(&self, run_namespace: Option<&str>) -> Scope<'_> {
        let distance = |metadata: &ObjectMeta| match (run_namespace, namespace(metadata)) {
            (ours, theirs) if ours == theirs => Some(0),
            (_, None) | (None, Some("default")) => Some(1),
            (None, Some(_)) => Some(2),
            (Some(_), Some(_)) => None,
        };
        let mut visible: Vec<_> = (self.0.iter())
            .filter_map(|document| {
                let (kind, metadata) = header(&document.resource)?;
                let is_run = kind.ends_with("Run");
                Some((distance(metadata).filter(|_| !is_run)?, (kind, metadata.name()), document))
            })
            .collect();
        visible.sort_by_key(|(distance, ..)| *distance);
        let (mut nearest, mut rivals) = (BTreeMap::new(), Vec::new());
        for (distance, key, document) in visible {
            let (least, first) = *nearest.entry(key).or_insert((distance, document));
            if least == distance && !std::ptr::eq(first, document) {
                let (kind, name) = key;
                rivals.push(
                    Notice::error(format!("the {kind} `{name}` is in several namespaces"))
                        .at(place_of_name(document), "one is here")
                        .at(place_of_name(first), "and one here")
                        .help("set the run's `metadata.namespace`, or leave one of them out"),
                );
            }
        }
        Scope { documents: nearest.into_iter().map(|(key, (_, it))| (key, it)).collect(), rivals }
    }
}

/// The objects that the runs of one namespace can refer to.
pub(super) struct Scope<'a> {
    documents: BTreeMap<(&'static str, &'a str), &'a Document>,
    /// An error for each name that could mean several objects.
    pub(super) rivals: Vec<Notice>,
}

impl<'a> Scope<'a> {
    pub(super) fn document(&self, kind: Kind, name: &str) -> Option<&'a Document> {
        let kind = kind.to_string();
        self.documents.iter().find(|(key, _)| **key == (&*kind, name)).map(|(_, it)| *it)
    }

    /// The claims, which the catalog does not hold.
    pub(super) fn claims(&self) -> impl Iterator<Item = &PersistentVolumeClaim> {
        self.documents.values().filter_map(|document| match &document.resource {
            Resource::PersistentVolumeClaim(claim) => Some(&**claim),
            _ => None,
        })
    }

    pub(super) fn catalog(&self) -> Catalog {
        let mut catalog = Catalog::default();
        self.documents.iter().for_each(|((_, name), it)| catalog.add(name, &it.resource));
        catalog
    }
}
