//! The forms that names and quantities must have.

use super::Report;
use crate::FieldPath;
use crate::diagnostic::quote;

/// A form of name.
pub(super) struct Form {
    pub(super) fits: fn(&str) -> bool,
    pub(super) rule: &'static str,
}

pub(super) const DNS_LABEL: Form = Form {
    fits: is_dns_label,
    rule: "a DNS label is at most 63 lower-case letters, digits and `-`, with no `-` at either end",
};

pub(super) const DNS_SUBDOMAIN: Form = Form {
    fits: is_dns_subdomain,
    rule: "it must be DNS labels joined by dots: lower-case letters, digits and `-`, with a \
           letter or digit at both ends, and at most 253 characters in all",
};

pub(super) const QUALIFIED: Form = Form {
    fits: |text| match text.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && name.len() <= 63 && is_word(name),
        None => text.len() <= 63 && is_word(text),
    },
    rule: "use at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at both ends, \
           after an optional prefix such as `example.com/`",
};

pub(super) const LABEL_VALUE: Form = Form {
    fits: |text| text.is_empty() || (text.len() <= 63 && is_word(text)),
    rule: "use at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at both ends",
};

pub(super) const RESULT: Form = Form {
    fits: is_word,
    rule: "use letters, digits, `-`, `_` and `.`, with a letter or digit at both ends",
};

pub(super) const PARAM: Form = Form {
    fits: is_variable,
    rule: "the format is a letter or `_`, then letters, digits, `-`, `_` and `.`",
};

/// The name of an object param, or of one of its keys.
pub(super) const OBJECT_PART: Form = Form {
    fits: |name| is_variable(name) && !name.contains('.'),
    rule: "the format is a letter or `_`, then letters, digits, `-` and `_`, with no dots",
};

/// A key of a Secret or ConfigMap, which becomes the name of a file.
pub(super) const DATA_KEY: Form = Form {
    fits: is_data_key,
    rule: "use at most 253 letters, digits, `-`, `_` and `.`, but not `.` alone or `..` first",
};

impl Form {
    pub(super) fn check(&self, noun: &str, name: &str, at: FieldPath, report: &mut Report) {
        if name.is_empty() && !(self.fits)(name) {
            report.refuse(at, format!("missing {noun}"), self.rule);
        } else if !(self.fits)(name) {
            report.refuse(at, format!("invalid {noun} {}", quote(name)), self.rule);
        }
    }
}

fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

fn is_word(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_edge) && text.ends_with(is_edge) && text.chars().all(is_word_character)
}

fn is_dns_part(text: &str) -> bool {
    is_word(text) && !text.contains(|c: char| c.is_ascii_uppercase() || matches!(c, '_' | '.'))
}

/// Whether this can name a container or a volume.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_part(text)
}

/// Whether this can be a key of a Secret or ConfigMap.
pub fn is_data_key(key: &str) -> bool {
    (1..=253).contains(&key.len())
        && key.chars().all(is_word_character)
        && key != "."
        && !key.starts_with("..")
}

/// Whether this can name an object, such as a Secret.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_part)
}

fn is_variable(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(is_word_character)
}

/// Whether this is a number with one of Kubernetes' suffixes, or with an exponent.
pub(crate) fn is_quantity(text: &str) -> bool {
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let is_exponent = |digits: &str| digits.parse::<i32>().is_ok();
    text[..text.len() - suffix.len()].parse::<f64>().is_ok()
        && (matches!(suffix, "" | "n" | "u" | "m" | "k" | "M" | "G" | "T" | "P" | "E")
            || matches!(suffix, "Ki" | "Mi" | "Gi" | "Ti" | "Pi" | "Ei")
            || suffix.strip_prefix(['e', 'E']).is_some_and(is_exponent))
}

/// A path with `.`, `..` and doubled slashes worked out, without looking at any file.
pub(super) fn clean_path(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            ".." if !root.is_empty() => {}
            _ => parts.push(part),
        }
    }
    format!("{root}{}", parts.join("/"))
}
