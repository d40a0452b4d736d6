//! `# tekrun: ignore[RULE]`.

use crate::text::line_at;
use crate::{Place, Rule};

/// Whether such a comment ends a place's line, or stands alone on the line above.
pub(crate) fn by_comment(rule: Rule, place: &Place) -> bool {
    let (text, line) = (place.source.text(), place.whole_line());
    let above = line.start.checked_sub(1).map(|end| &text[line_at(text, end)]);
    let alone =
        above.filter(|line| line.trim_start_matches([' ', '\t', '\u{feff}']).starts_with('#'));
    alone.into_iter().chain([&text[line]]).any(|line| names(line, rule))
}

/// One comment may name several rules, and go on with a reason.
fn names(line: &str, rule: Rule) -> bool {
    let mut lists = line.split('#').skip(1).filter_map(|comment| {
        let list =
            comment.trim_start().strip_prefix("tekrun:")?.trim_start().strip_prefix("ignore[")?;
        Some(list.split_once(']')?.0)
    });
    lists.any(|list| list.split(',').any(|name| name.trim() == rule.name()))
}
