//! Tekton's resources in the files, and which of them a reference means.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde_json::Value;
use tekrun_engine::Request;

use super::{Defaults, Remote};
use crate::load::{Field, Loaded, Namesakes, Object, paths};
use crate::text::holds_variable;

type Name<'a> = (&'a str, &'a str);

pub(crate) struct Shelf<'a> {
    pub(crate) all: Vec<&'a Object>,
    by_name: HashMap<Name<'a>, Namesakes<'a>>,
    by_namespace: HashMap<(Name<'a>, Option<&'a str>), Namesakes<'a>>,
    /// The files that have a resource before any build, which may rename it or fail, and the
    /// folders above them.
    written: HashSet<(Name<'a>, &'a Path)>,
    defaults: &'a [Defaults],
    /// The ConfigMap of each of `defaults`.
    configs: Namesakes<'a>,
    pub(crate) remote: &'a Remote,
}

/// Why a reference leads to no object.
pub(crate) enum Gap {
    Unknown(String),
    Unasked(Request),
    DeadEnd { problem: String, remedy: String },
}

impl<'a> Shelf<'a> {
    pub(crate) fn new(loaded: &'a Loaded, defaults: &'a [Defaults], remote: &'a Remote) -> Self {
        let all: Vec<_> = loaded.objects.iter().filter(|it| super::is_resource(it)).collect();
        let name_of = |object: &'a Object| (object.kind(), object.name());
        let by_name = all.iter().map(|object| (name_of(object), *object));
        let by_namespace =
            all.iter().map(|object| ((name_of(object), object.namespace()), *object));
        let documents = loaded.files.iter().flat_map(|file| &file.documents);
        let written = documents
            .filter(|object| super::is_resource(object))
            .flat_map(|object| object.file.ancestors().map(move |path| (name_of(object), path)));
        let configs = defaults.iter().map(|defaults| &defaults.config).collect();
        Self {
            by_name: Namesakes::by_key(by_name, spec_of),
            by_namespace: Namesakes::by_key(by_namespace, spec_of),
            written: written.collect(),
            configs: Namesakes::new(configs, |position| {
                format!("{:?}", defaults[position].settings)
            }),
            all,
            defaults,
            remote,
        }
    }

    /// The defaults that a run gets, unless several could be meant.
    pub(crate) fn defaults_of(&self, run: &Object) -> Option<&'a Defaults> {
        let nearest = self.configs.nearest(run).filter(|nearest| !nearest.is_ambiguous)?;
        self.defaults.get(nearest.position)
    }

    /// The object that a reference leads to in a run's namespace, or why that is not known.
    pub(crate) fn follow(
        &self,
        kind: &str,
        reference: Field<'_>,
        run: &Object,
    ) -> Result<&'a Object, String> {
        let name = reference.str("name").unwrap_or_default();
        match reference.str("kind").filter(|own| !own.eq_ignore_ascii_case(kind)) {
            Some(own) => Err(format!(
                "{} is not a {kind} in the files",
                format!("the {own} `{name}`").replace(" ``", "")
            )),
            None if holds_variable(name) => {
                Err(format!("the {kind}'s name, `{name}`, holds a variable"))
            }
            None => self.named((kind, name), reference.object, run.namespace()),
        }
    }

    /// The object that a resolver gives. `cluster` looks in the files.
    pub(crate) fn answer(&self, request: &Request, from: &Object) -> Result<&'a Object, Gap> {
        if request.resolver == "cluster" {
            let (kind, name) =
                (request.kind.to_string(), request.param("name").unwrap_or_default());
            return self
                .named((&kind, name), from, request.param("namespace"))
                .map_err(Gap::Unknown);
        }
        let answer = self.remote.get(request).ok_or_else(|| Gap::Unasked(request.clone()))?;
        answer.map(|arrival| &arrival.object).map_err(|failure| {
            let problem = format!("cannot fetch {request}: {}", failure.cause);
            match failure.is_certain {
                true => Gap::DeadEnd { problem, remedy: failure.remedy.clone() },
                false => Gap::Unknown(problem),
            }
        })
    }

    /// A repository may hold many of one name, as for several versions or clusters. The one that is
    /// nearest to the object which names it is taken.
    pub(crate) fn named(
        &self,
        key @ (kind, name): Name<'_>,
        from: &Object,
        namespace: Option<&str>,
    ) -> Result<&'a Object, String> {
        let candidates = match namespace {
            None => vec![self.by_name.get(&key)],
            // One that names no namespace may be applied to any.
            Some(_) => {
                vec![self.by_namespace.get(&(key, namespace)), self.by_namespace.get(&(key, None))]
            }
        };
        let found = candidates.into_iter().filter_map(|namesakes| namesakes?.nearest(from));
        let nearest = paths::best(found, |nearest| nearest.nearness);
        let Some((first, others)) = nearest.split_first() else {
            return Err(format!("the {kind} `{name}` is not in the files"));
        };
        let (is_built_with, kinship) = first.nearness;
        let nearer = paths::prefix(&from.file, kinship + 1);
        let is_outdone =
            !is_built_with && nearer.is_some_and(|path| self.written.contains(&(key, path)));
        if is_outdone
            || nearest.iter().any(|nearest| nearest.is_ambiguous)
            || others.iter().any(|other| spec_of(other.object) != spec_of(first.object))
        {
            return Err(format!(
                "the files hold several {kind}s named `{name}`, and any could be meant"
            ));
        }
        Ok(first.object)
    }
}

fn spec_of(object: &Object) -> Option<Value> {
    object.root().get("spec").map(|spec| Value::from(spec.node))
}
