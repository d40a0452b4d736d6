//! A run on its way to admission, which remembers where each of its parts came from.

use std::rc::Rc;
use std::sync::Arc;

use tekrun_engine::{Catalog, Invalid, Request, Run};
use tekrun_model::{Document, FieldPath, Kind, Metadata, Problem};

use super::interface::Interface;
use super::objects::{Scope, place_of_name};
use crate::notice::Notice;

/// Where a run comes from.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    /// It is this document.
    Written(&'a Document),
    /// It was made for the Task or Pipeline in this document.
    Generated(&'a Document),
}

pub(super) struct Candidate<'a> {
    pub(super) run: Run,
    pub(super) origin: Origin<'a>,
    pub(super) catalog: Arc<Catalog>,
    /// Nothing, if the run refers to something that is not there.
    pub(super) interface: Option<Interface>,
    pub(super) scope: Rc<Scope<'a>>,
    /// What the annotations of Pipelines-as-Code have asked of resolvers.
    pub(super) annotation_requests: Vec<Request>,
    /// What goes before the scope's objects for this run, by name; the later first.
    adopted: Vec<(String, Document)>,
    /// The fields that flags have set, each with its flag.
    flags: Vec<(FieldPath, String)>,
}

impl<'a> Candidate<'a> {
    pub(super) fn new(
        run: Run,
        origin: Origin<'a>,
        scope: Rc<Scope<'a>>,
        catalog: Arc<Catalog>,
    ) -> Self {
        Self {
            run,
            origin,
            catalog,
            interface: None,
            scope,
            annotation_requests: Vec::new(),
            adopted: Vec::new(),
            flags: Vec::new(),
        }
    }

    /// Lets the run's references to a name lead to this Task, Pipeline or StepAction.
    pub(super) fn adopt(&mut self, name: &str, document: Document) {
        Arc::make_mut(&mut self.catalog).add(name, &document.resource);
        self.adopted.push((name.to_owned(), document));
    }

    /// The documents that have been given to [`Candidate::adopt`].
    pub(super) fn adopted(&self) -> impl Iterator<Item = &Document> {
        self.adopted.iter().map(|(_, document)| document)
    }

    /// Whether something has taken the place of the files' object of this kind and name.
    pub(super) fn has_adopted(&self, kind: &str, name: &str) -> bool {
        self.adopted.iter().any(|(own, document)| {
            let definition = document.resource.definition();
            own == name && definition.is_some_and(|(own_kind, _)| own_kind.to_string() == kind)
        })
    }

    /// Where an object of the catalog is written.
    pub(super) fn document(&self, kind: Kind, name: &str) -> Option<&Document> {
        let is_it = |(own, it): &&(String, Document)| {
            own == name && it.resource.definition().is_some_and(|it| it.0 == kind)
        };
        (self.adopted.iter().rfind(is_it).map(|(_, it)| it))
            .or_else(|| self.scope.document(kind, name))
            .or_else(|| self.catalog.document(kind, name))
    }

    pub(super) fn title(&self) -> String {
        format!("the {} `{}`", self.run.kind(), self.run.metadata().name())
    }

    /// Notes that a flag has set an entry of a list in the run's spec.
    pub(super) fn credit(&mut self, list: &str, index: usize, flag: String) {
        self.flags.push((FieldPath::spec().field(list).index(index), flag));
    }

    /// What Tekton's webhook would say of the run, now that flags have changed it.
    pub(super) fn validate(&self) -> Vec<Notice> {
        let problems = match &self.run {
            Run::Task(run) => run.validate(),
            Run::Pipeline(run) => run.validate(),
            Run::Custom(_) => Vec::new(),
        };
        problems.iter().map(|problem| self.locate(problem)).collect()
    }

    pub(super) fn explain(&self, invalid: &Invalid) -> Vec<Notice> {
        let named = invalid.object.as_ref().and_then(|(kind, name)| self.document(*kind, name));
        let locate = |it| named.map_or_else(|| self.locate(it), |named| named.locate(it).into());
        invalid.problems.iter().map(locate).collect()
    }

    /// Blames a problem in the run on a flag, or else on a file.
    fn locate(&self, problem: &Problem) -> Notice {
        let is_within = |path: &FieldPath| problem.path.segments().starts_with(path.segments());
        let notice = match (self.flags.iter().rfind(|(path, _)| is_within(path)), self.origin) {
            (Some((_, flag)), _) => Notice::error(format!("{flag}: {}", problem.message)),
            (None, Origin::Written(run)) => return run.locate(problem).into(),
            (None, Origin::Generated(definition)) => {
                Notice::error(&problem.message).at(place_of_name(definition), "")
            }
        };
        problem.help.iter().fold(notice, Notice::help)
    }
}

/// Puts an entry in place of the one that it `replaces`, or else last, and says where.
pub(super) fn put<T>(list: &mut Vec<T>, entry: T, replaces: impl Fn(&T) -> bool) -> usize {
    let index = list.iter().position(replaces).unwrap_or(list.len());
    match list.get_mut(index) {
        Some(old) => *old = entry,
        None => list.push(entry),
    }
    index
}

/// The error for a flag whose name no run takes, unless some run cannot tell what it takes.
pub(super) fn unknown_name(
    candidates: &[Candidate<'_>],
    (origin, noun, name): (&str, &str, &str),
    names: impl Fn(&Interface) -> Vec<&str>,
) -> Option<Notice> {
    let interfaces: Vec<_> =
        candidates.iter().map(|it| it.interface.as_ref()).collect::<Option<_>>()?;
    let mut known: Vec<&str> = interfaces.iter().flat_map(|it| names(it)).collect();
    known.sort_unstable();
    known.dedup();
    let message = match interfaces[..] {
        _ if known.contains(&name) => return None,
        [only] => format!("{origin}: {} has no {noun} `{name}`", only.subject),
        _ => format!("{origin}: none of the runs has a {noun} `{name}`"),
    };
    Some(Notice::error(message).choosing_from(name, &known))
}
