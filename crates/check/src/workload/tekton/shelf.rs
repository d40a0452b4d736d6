//! Tekton's resources in the files, and which of them a reference means.

use std::collections::HashMap;

use serde_json::Value;

use crate::load::{Field, Object, paths};
use crate::text::holds_variable;

pub(crate) struct Shelf<'a> {
    pub(crate) all: Vec<&'a Object>,
    by_name: HashMap<(&'a str, &'a str), Vec<&'a Object>>,
}

impl<'a> Shelf<'a> {
    pub(crate) fn new(objects: &'a [Object]) -> Self {
        let all: Vec<_> = objects.iter().filter(|it| super::is_resource(it)).collect();
        let mut by_name = HashMap::<_, Vec<_>>::new();
        all.iter().for_each(|it| by_name.entry((it.kind(), it.name())).or_default().push(*it));
        Self { all, by_name }
    }

    /// The object that a reference leads to, or why that is not known.
    pub(crate) fn follow(
        &self,
        kind: &str,
        reference: Field<'_>,
        from: &Object,
    ) -> Result<&'a Object, String> {
        let name = reference.str("name").unwrap_or_default();
        if let Some(resolver) =
            reference.str("resolver").or(reference.get("bundle").map(|_| "bundles"))
        {
            return Err(format!(
                "the {kind} comes from the resolver `{resolver}`, and is not in the files"
            ));
        }
        match reference.str("kind").filter(|own| *own != kind) {
            Some(own) => Err(format!("the {own} `{name}` is not a {kind} in the files")),
            None if holds_variable(name) => {
                Err(format!("the {kind}'s name, `{name}`, holds a variable"))
            }
            None => self.named(kind, name, from),
        }
    }

    /// A repository may hold many of one name, as for several versions or clusters.
    pub(crate) fn named(
        &self,
        kind: &str,
        name: &str,
        from: &Object,
    ) -> Result<&'a Object, String> {
        let same_name = self.by_name.get(&(kind, name)).into_iter().flatten().copied();
        let may_meet = |it: &&Object| {
            it.namespace().zip(from.namespace()).is_none_or(|(own, other)| own == other)
        };
        let rank = |it: &&Object| (it.build == from.build, paths::kinship(&it.file, &from.file));
        let spec = |object: &Object| object.root().get("spec").map(|it| Value::from(it.node));
        match paths::best(same_name.filter(may_meet), rank)[..] {
            [] => Err(format!("the {kind} `{name}` is not in the files")),
            [first, ref others @ ..] if others.iter().all(|it| spec(it) == spec(first)) => {
                Ok(first)
            }
            _ => Err(format!("the files hold several {kind}s named `{name}`, which differ")),
        }
    }
}
