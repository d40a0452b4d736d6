//! Tekton's resources in the files, and which of them a reference means.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;
use tekrun_engine::Request;

use super::{Defaults, Remote};
use crate::load::{Field, Loaded, Object, paths};
use crate::text::holds_variable;

type Name<'a> = (&'a str, &'a str);

pub(crate) struct Shelf<'a> {
    pub(crate) all: Vec<&'a Object>,
    by_name: HashMap<Name<'a>, Vec<&'a Object>>,
    /// The files that have a resource before any build, which may rename it or fail.
    written: HashMap<Name<'a>, Vec<&'a Path>>,
    defaults: &'a [Defaults],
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
        let (mut by_name, mut written) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        all.iter().for_each(|it| by_name.entry((it.kind(), it.name())).or_default().push(*it));
        for object in
            loaded.files.iter().flat_map(|it| &it.documents).filter(|it| super::is_resource(it))
        {
            written.entry((object.kind(), object.name())).or_default().push(&*object.file);
        }
        Self { all, by_name, written, defaults, remote }
    }

    /// The defaults that a run gets, unless several could be meant.
    pub(crate) fn defaults_of(&self, run: &Object) -> Option<&'a Defaults> {
        match paths::best(self.defaults, |it| it.config.nearness(run))[..] {
            [first, ref others @ ..] if others.iter().all(|it| it.settings == first.settings) => {
                Some(first)
            }
            _ => None,
        }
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
        let same_name = self.by_name.get(&key).into_iter().flatten().copied();
        let may_meet =
            |it: &&Object| it.namespace().zip(namespace).is_none_or(|(own, other)| own == other);
        let spec = |object: &Object| object.root().get("spec").map(|it| Value::from(it.node));
        let is_outdone = |found: &Object| {
            let (is_built_with, kinship) = found.nearness(from);
            let mut files = self.written.get(&key).into_iter().flatten();
            !is_built_with && files.any(|file| paths::kinship(file, &from.file) > kinship)
        };
        match paths::best(same_name.filter(may_meet), |it| it.nearness(from))[..] {
            [] => Err(format!("the {kind} `{name}` is not in the files")),
            [first, ref others @ ..]
                if !is_outdone(first) && others.iter().all(|it| spec(it) == spec(first)) =>
            {
                Ok(first)
            }
            _ => Err(format!(
                "the files hold several {kind}s named `{name}`, and any could be meant"
            )),
        }
    }
}
