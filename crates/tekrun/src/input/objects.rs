//! The objects in the files, which stand in for a cluster's.

use std::collections::{BTreeMap, BTreeSet};

use tekrun_engine::{Catalog, Run};
use tekrun_model::kubernetes::{ObjectMeta, PersistentVolumeClaim};
use tekrun_model::{Diagnostic, Document, FieldPath, Kind, Metadata, ObjectId, Problem, Resource};

use super::faults::Faults;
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

fn id(kind: &str, name: &str, namespace: Option<&str>) -> ObjectId {
    ObjectId {
        kind: Some(kind.to_owned()),
        name: Some(name.to_owned()),
        namespace: namespace.map(str::to_owned),
    }
}

/// How far an object is from a run, by the namespaces that they name. Nothing, if it is out of sight.
fn distance(of_run: Option<&str>, of_object: Option<&str>) -> Option<u8> {
    match (of_run, of_object) {
        (ours, theirs) if ours == theirs => Some(0),
        (_, None) | (None, Some("default")) => Some(1),
        (None, Some(_)) => Some(2),
        (Some(_), Some(_)) => None,
    }
}

/// The place of an object's name.
pub(super) fn place_of_name(document: &Document) -> Diagnostic {
    document.locate(&Problem::new(FieldPath::default().field("metadata").field("name"), ""))
}

impl Objects {
    /// An object that is defined twice, differently, goes to `faults`, and neither definition is kept.
    pub(super) fn new(
        documents: Vec<Document>,
        faults: &mut Faults,
        notices: &mut Vec<Notice>,
    ) -> Self {
        super::secrets::remember_those_in(&documents);
        let (mut kept, mut other_kinds) = (Vec::<Document>::new(), BTreeSet::new());
        let mut positions = BTreeMap::new();
        let mut contested = BTreeSet::new();
        for document in documents {
            let Some((kind, metadata)) = header(&document.resource) else {
                if let Resource::Other { kind, .. } = document.resource {
                    other_kinds.insert(kind);
                }
                continue;
            };
            let name = metadata.name();
            let key = (kind, metadata.namespace().to_owned(), name.to_owned());
            let position = *positions.entry(key).or_insert(kept.len());
            match kept.get(position) {
                // Each use of a `generateName` is an object of its own.
                Some(first) if !name.is_empty() => {
                    if first.resource != document.resource {
                        contested.insert(position);
                        // Of `default` and none, the one that more runs can see counts.
                        let is_shared =
                            header(&first.resource).and_then(|(_, own)| namespace(own)).is_none();
                        faults.add_duplicate(
                            id(kind, name, namespace(metadata).filter(|_| !is_shared)),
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
        let sound =
            kept.into_iter().enumerate().filter(|(position, _)| !contested.contains(position));
        Self(sound.map(|(_, document)| document).collect())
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
    /// A run that names none sees all, and of namesakes the nearest. A name that could still mean
    /// several objects goes to `faults`, and means none.
    pub(super) fn seen_from(&self, run_namespace: Option<&str>, faults: &mut Faults) -> Scope<'_> {
        let distance = |metadata: &ObjectMeta| distance(run_namespace, namespace(metadata));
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
            let (kind, name) = key;
            // Nothing can refer to an object that has only a `generateName`.
            if least == distance && !std::ptr::eq(first, document) && !name.is_empty() {
                rivals.push(key);
                faults.add_ambiguity(
                    id(kind, name, None),
                    Notice::error(format!("the {kind} `{name}` is in several namespaces"))
                        .at(place_of_name(document), "one is here")
                        .at(place_of_name(first), "and one here")
                        .help("set the run's `metadata.namespace`, or leave one of them out"),
                );
            }
        }
        for key in rivals {
            nearest.remove(&key);
        }
        let documents = nearest.into_iter().map(|(key, (_, document))| (key, document)).collect();
        Scope { documents, namespace: run_namespace.map(str::to_owned) }
    }
}

/// The objects that the runs of one namespace can refer to.
pub(super) struct Scope<'a> {
    documents: BTreeMap<(&'static str, &'a str), &'a Document>,
    /// The one that the runs name.
    pub(super) namespace: Option<String>,
}

impl<'a> Scope<'a> {
    pub(super) fn document(&self, kind: Kind, name: &str) -> Option<&'a Document> {
        let kind = kind.to_string();
        self.documents.iter().find(|(key, _)| **key == (&*kind, name)).map(|(_, it)| *it)
    }

    /// Whether an object that is written for `namespace` would be in sight, and no further off than
    /// its namesake here.
    pub(super) fn would_see(
        &self,
        kind: &str,
        name: Option<&str>,
        namespace: Option<&str>,
    ) -> bool {
        let distance = |of_object| distance(self.namespace.as_deref(), of_object);
        let namesake = self
            .documents
            .iter()
            .find(|((own_kind, own_name), _)| *own_kind == kind && Some(*own_name) == name);
        let metadata = namesake.and_then(|(_, document)| Some(header(&document.resource)?.1));
        // An object with no namespace and one in `default` are the same object, defined twice.
        let is_duplicate =
            metadata.is_some_and(|own| own.namespace() == namespace.unwrap_or("default"));
        let nearest = metadata.and_then(|own| distance(self::namespace(own)));
        is_duplicate
            || distance(namespace).is_some_and(|own| nearest.is_none_or(|nearest| own <= nearest))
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
