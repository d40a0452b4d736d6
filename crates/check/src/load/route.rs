//! The way from an object's root to one of its values, which also leads through objects like it.

use std::ops::Range;

use tekrun_model::yaml::Node;

use super::Field;

#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Key(&'a str),
    /// Patches match items by name where they have one.
    Item(usize, Option<&'a str>),
}

pub(super) struct Route<'a> {
    pub(super) steps: Vec<Step<'a>>,
    /// The value that it ends at.
    pub(super) end: &'a Node,
    /// Whether the span is that of the value's key.
    pub(super) is_key: bool,
}

impl<'a> Route<'a> {
    /// To the innermost value, or key, that holds a span.
    pub(super) fn to(root: &'a Node, span: &Range<usize>) -> Self {
        let holds = |outer: &Range<usize>| outer.start <= span.start && span.end <= outer.end;
        let mut route = Self { steps: Vec::new(), end: root, is_key: false };
        while !route.is_key && (route.end.span != *span || route.end.items().len() == 1) {
            let (entries, items) = (route.end.entries(), route.end.items());
            if let Some(entry) =
                entries.iter().find(|it| holds(&it.key_span) || holds(&it.value.span))
            {
                route.steps.push(Step::Key(&entry.key));
                (route.end, route.is_key) = (&entry.value, holds(&entry.key_span));
            } else if let Some(index) = items.iter().position(|item| holds(&item.span)) {
                route.end = &items[index];
                route.steps.push(Step::Item(index, route.end.get("name").and_then(Node::as_str)));
            } else {
                break;
            }
        }
        route
    }

    /// The innermost key on the way.
    pub(super) fn key(&self) -> &'a str {
        let key = |step: &Step<'a>| if let Step::Key(key) = step { Some(*key) } else { None };
        self.steps.iter().rev().find_map(key).unwrap_or_default()
    }
}

impl Step<'_> {
    pub(super) fn from(self, field: Field<'_>) -> Option<Field<'_>> {
        match self {
            Self::Key(key) => field.get(key),
            Self::Item(index, Some(name)) => {
                let mut candidates = field.items().nth(index).into_iter().chain(field.items());
                candidates.find(|it| it.str("name") == Some(name))
            }
            Self::Item(index, None) => field.items().nth(index),
        }
    }
}

pub(super) fn follow<'f>(from: Field<'f>, steps: &[Step<'_>]) -> Option<Field<'f>> {
    steps.iter().try_fold(from, |field, step| step.from(field))
}
