//! Explains text that is not YAML.

use std::ops::Range;

use granit_parser::{ErrorKind, ScanError};

use super::MAX_DEPTH;
use crate::{Diagnostic, Source};

/// The first character of `part` that YAML forbids everywhere. The parser would stop at some of
/// them as if the file ended there.
pub(super) fn control_character(source: &Source, part: &Range<usize>) -> Option<Diagnostic> {
    let is_forbidden = |c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}');
    let (offset, character) = source.slice(part).char_indices().find(|(_, c)| is_forbidden(*c))?;
    let start = part.start + offset;
    let message = format!("YAML does not allow the control character U+{:04X}", character as u32);
    let help = match character {
        '\0' => "if the file is UTF-16, save it as UTF-8",
        _ => "remove it, or write it as an escape such as \"\\e\" in double quotes",
    };
    Some(Diagnostic::error(source, start..start + character.len_utf8(), message).help(help))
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
    if let Some(column) = line.find(|c| c != ' ').filter(|at| line[*at..].starts_with('\t')) {
        let tab = part.start + line_start + column;
        return Diagnostic::error(source, tab..tab + 1, "a tab is used to indent this line")
            .help("YAML is indented with spaces only");
    }
    let help = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return too_deep(source, span),
        _ if line.contains("{{") => "if the file is a template, render it first",
        ErrorKind::UnknownAnchor => {
            "define the anchor earlier in the same document, or quote a value that starts with `*`"
        }
        ErrorKind::MappingValueNotAllowed => {
            "quote a value that holds `: `, and line up the keys of one mapping"
        }
        ErrorKind::UnknownQuotedScalarEscape => "double the backslash, or use single quotes",
        ErrorKind::ExpectedFlowMappingSeparator | ErrorKind::ExpectedFlowSequenceSeparator => {
            "between brackets or braces, quote a value that holds any of `[]{},`"
        }
        _ => "check the indentation, quotes and brackets up to here",
    };
    Diagnostic::error(source, span, format!("invalid YAML: {}", error.info())).help(help)
}
