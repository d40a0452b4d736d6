//! Edits to one file, which leave every other byte as it is.

use std::ops::Range;

use tekrun_model::{Source, yaml};

use super::structure::{self, Address};
use crate::Place;

#[derive(Clone, Debug)]
pub(crate) enum Change {
    /// Replaces a span.
    Text(Place, String),
    /// Gives the key at a path from a mapping a value, and makes the mappings on the way.
    Set { within: Place, path: Vec<&'static str>, value: String },
    /// Removes one of a mapping's keys.
    Unset { within: Place, key: &'static str },
    /// Adds `name: NAME` to one of a mapping's lists, and makes the list.
    AddName { within: Place, list: &'static str, name: String },
}

impl Change {
    pub(super) fn place(&self) -> &Place {
        match self {
            Self::Text(place, _) => place,
            Self::Set { within, .. }
            | Self::Unset { within, .. }
            | Self::AddName { within, .. } => within,
        }
    }
}

/// A text after those of `changes` that replace spans. Of two that overlap, the earlier counts.
pub(crate) fn with_texts(text: &str, changes: &[Change]) -> String {
    let edit = |change: &Change| match change {
        Change::Text(place, new) => {
            Some((place.span.start, place.span.end, as_string(text, &place.span, new)))
        }
        _ => None,
    };
    let mut edits: Vec<_> = changes.iter().filter_map(edit).collect();
    edits.sort();
    edits.dedup();
    let (mut edited, mut copied) = (String::new(), 0);
    for (start, end, new) in edits {
        if let Some(between) = text.get(copied..start) {
            edited.extend([between, &new]);
            copied = end;
        }
    }
    edited + &text[copied..]
}

/// In place of a whole unquoted value, text such as `2.0` needs quotes to stay text.
fn as_string(text: &str, span: &Range<usize>, new: &str) -> String {
    let is_whole = text[..span.start].ends_with([' ', '[', ',', '\t'])
        && text[..span.start].trim_end().ends_with([':', '-', '[', ','])
        && !text[span.end..].starts_with(|c: char| !c.is_whitespace() && !",]}".contains(c));
    let is_value = !span.is_empty() && !text[span.clone()].trim().is_empty();
    if is_whole && is_value { scalar(new) } else { new.to_owned() }
}

/// A string as YAML, in quotes only if it needs them.
pub(super) fn scalar(text: &str) -> String {
    let parsed =
        Source::new("", format!("[{text}]")).ok().and_then(|it| yaml::parse(&it).documents.pop());
    match parsed {
        Some(list) if list.items().first().and_then(yaml::Node::as_str) == Some(text) => {
            text.to_owned()
        }
        _ => serde_json::Value::from(text).to_string(),
    }
}

/// A file's text after changes whose places are all in it. One that cannot be made safely is not.
pub(super) fn apply(source: &Source, changes: &[Change]) -> String {
    let structural = Vec::from_iter(changes.iter().filter(|it| !matches!(it, Change::Text(..))));
    let documents = if structural.is_empty() { Vec::new() } else { yaml::parse(source).documents };
    let mut text = with_texts(source.text(), changes);
    for change in structural {
        // Spans move with each edit, and the way to a mapping does not.
        let address = Address::of(&documents, &change.place().span);
        text = address.and_then(|it| structure::edit(&text, &it, change)).unwrap_or(text);
    }
    text
}
