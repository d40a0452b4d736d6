//! The habits of Go's standard library that show in what Tekton gives a step.

use serde::Serialize;

/// Decodes UTF-8 with one replacement character for each bad byte, where Rust has one for a run.
pub(super) fn text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    text
}

/// Compact JSON, with the characters escaped that are special in HTML and JavaScript.
pub(super) fn json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut escaped = String::new();
    for character in serde_json::to_string(value)?.chars() {
        match character {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                escaped += &format!("\\u{:04x}", u32::from(character));
            }
            _ => escaped.push(character),
        }
    }
    Ok(escaped)
}

/// Escapes the user's name or the password in a URL.
pub(super) fn url_userinfo(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| {
        if byte.is_ascii_alphanumeric() || b"-_.~$&+,;=".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    bytes.iter().map(escape).collect()
}
