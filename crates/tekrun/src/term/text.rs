//! Users' text, made fit for a terminal.

use std::borrow::Cow;

/// Whether a terminal would act on a character, or let it reorder the text around it.
pub(crate) fn is_active(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text as one line, with its control characters spelt out.
pub(crate) fn line(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Like [`line()`], but keeps the line breaks.
pub(crate) fn lines(text: &str) -> String {
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// Like [`lines()`], but keeps the tabs and the line ends too, without which a diff does not apply.
pub(crate) fn patch(diff: &str) -> String {
    let keep = |whole: &str| {
        let content = whole.strip_suffix("\r\n").or(whole.strip_suffix('\n')).unwrap_or(whole);
        Vec::from_iter(content.split('\t').map(line)).join("\t") + &whole[content.len()..]
    };
    diff.split_inclusive('\n').map(keep).collect()
}

/// Text of tekrun's own, without its styles.
pub(crate) fn without_colours(text: &str) -> Cow<'_, str> {
    if text.contains('\x1b') {
        anstream::adapter::strip_str(text).to_string().into()
    } else {
        text.into()
    }
}
