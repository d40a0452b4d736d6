//! The edits that join a command that is cut short.

use std::ops::Range;

use super::faults::Mendable;
use crate::Place;
use crate::fix::Change;
use crate::load::File;

/// The ways to mend a command that spans `extent` of a file, best first.
pub(super) fn candidates(
    file: &File,
    cuts: &[Mendable],
    extent: &Range<usize>,
) -> Vec<Vec<Change>> {
    let removal = |cut: &Mendable| match cut {
        Mendable::BlankLine(place) | Mendable::Spaces(place) => {
            Some(Change::Text(place.clone()?, String::new()))
        }
    };
    let removals: Vec<Change> = cuts.iter().filter_map(removal).collect();
    let needs_trims = cuts.iter().any(|cut| matches!(cut, Mendable::BlankLine(None)));
    let Some(Ok(template)) = file.template.as_ref().filter(|_| needs_trims) else {
        return Vec::from_iter((!removals.is_empty()).then_some(removals));
    };
    // An action that trims on both sides would join the lines around it.
    let untrimmed = || template.lone_actions().filter(|it| extent.contains(&it.start));
    let insert = |at: usize, text: String| Change::Text(Place::new(&file.source, at..at), text);
    let text = file.source.text();
    let left = untrimmed().map(|it| {
        insert(it.start + 2, if text[it.start + 2..].starts_with(' ') { "-" } else { "- " }.into())
    });
    let right = untrimmed().map(|it| {
        insert(it.end - 2, if text[..it.end - 2].ends_with(' ') { "-" } else { " -" }.into())
    });
    vec![left.chain(removals.clone()).collect(), right.chain(removals).collect()]
}
