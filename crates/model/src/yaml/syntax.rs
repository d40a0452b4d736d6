//! Explains text that is not YAML.

use std::ops::Range;

use granit_parser::{ErrorKind, ScanError};

use super::MAX_DEPTH;
use crate::{Diagnostic, Source};

const NO_BREAK_SPACE: char = '\u{a0}';
pub(super) const FALSE_INDENTATION: &str = "a no-break space (U+00A0) does not indent this line";

/// The first character of `part` that YAML forbids everywhere. The parser would stop at some of
/// them as if the file ended there.
pub(super) fn control_character(source: &Source, part: &Range<usize>) -> Option<Diagnostic> {
    let is_forbidden = |c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}');
    let (offset, character) = source.slice(part).char_indices().find(|(_, c)| is_forbidden(*c))?;
    let start = part.start + offset;
    let message = format!("YAML does not allow the control character U+{:04X}", character as u32);
    let help = "remove it, or write it as an escape such as \"\\e\" in double quotes";
    Some(Diagnostic::error(source, start..start + character.len_utf8(), message).help(help))
}

/// Warns if `span` starts with a no-break space, which YAML takes as text. Web pages indent with it.
pub(super) fn false_indentation(source: &Source, span: &Range<usize>) -> Option<Diagnostic> {
    let span = span.start..span.start + NO_BREAK_SPACE.len_utf8();
    source.slice(&span).starts_with(NO_BREAK_SPACE).then(|| {
        Diagnostic::warning(source, span, FALSE_INDENTATION)
            .help("replace it with an ordinary space")
    })
}

pub(super) fn too_deep(source: &Source, span: Range<usize>) -> Diagnostic {
    let message = format!("lists and mappings nest more than {MAX_DEPTH} levels deep");
    Diagnostic::error(source, span, message).help("flatten the document")
}

/// Says what the parser met in `part`, and what usually lies behind it.
pub(super) fn explain(source: &Source, part: &Range<usize>, error: &ScanError) -> Diagnostic {
    let text = source.slice(part);
    let offset = text.floor_char_boundary(error.marker().byte_offset().unwrap_or_default());
    let span = part.start + offset..part.start + text.ceil_char_boundary(offset + 1);
    let line_start = text[..offset].rfind('\n').map_or(0, |at| at + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    // A fault in an unquoted value is placed at its start, though the tab is on a later line.
    let reach = if matches!(error.kind(), ErrorKind::TabInPlainScalar) { usize::MAX } else { 1 };
    if let Some(tab) = indenting_tab(&text[line_start..], reach) {
        let tab = part.start + line_start + tab;
        return Diagnostic::error(source, tab..tab + 1, "a tab is used to indent this line")
            .help("YAML is indented with spaces only");
    }
    let help = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return too_deep(source, span),
        _ if line.trim_start_matches(' ').starts_with(NO_BREAK_SPACE) => {
            "replace the no-break spaces (U+00A0) that start this line with ordinary ones"
        }
        _ if line.contains("{{") => "if the file is a template, render it first",
        ErrorKind::UnknownAnchor => {
            "define the anchor earlier in the same document, or quote a value that starts with `*`"
        }
        ErrorKind::MappingValueNotAllowed => {
            "quote a value that holds `: `, and line up the keys of one mapping"
        }
        ErrorKind::UnexpectedCharacter { .. } => "put the value in quotes",
        ErrorKind::UnknownQuotedScalarEscape => "double the backslash, or use single quotes",
        ErrorKind::MissingAnchorOrAliasName
        | ErrorKind::ExpectedFlowMappingSeparator
        | ErrorKind::ExpectedFlowSequenceSeparator => {
            "quote a value that starts with `*` or `&`, or has one of `[]{},` inside brackets"
        }
        _ => "check the indentation, quotes and brackets up to here",
    };
    let cause = match error.kind() {
        // The parser's own words would quote a character of what may be a Secret's value.
        ErrorKind::UnexpectedCharacter { .. } => "no value can start with this character".into(),
        _ => error.info(),
    };
    Diagnostic::error(source, span, format!("invalid YAML: {cause}")).help(help)
}

/// The offset of the first tab in the indentation of the first `lines` lines.
fn indenting_tab(text: &str, lines: usize) -> Option<usize> {
    let mut start = 0;
    for line in text.split_inclusive('\n').take(lines) {
        let content = line.trim_start_matches(' ');
        start += line.len();
        if content.starts_with('\t') {
            return Some(start - content.len());
        }
    }
    None
}
