//! A span of a file.

use std::ops::Range;

use tekrun_model::{Diagnostic, Source};

/// A line that has one of these, in any letter case, is never shown.
const SECRET_WORDS: [&str; 12] = [
    "passw",
    "secret=",
    "token=",
    "token:",
    "-token ",
    "key=",
    "credential",
    "\"auth",
    "authorization:",
    "environment=",
    "data:,",
    "base64",
];

/// Where something is written.
#[derive(Clone, Debug)]
pub struct Place {
    pub(crate) source: Source,
    pub(crate) span: Range<usize>,
}

impl Place {
    pub(crate) fn new(source: &Source, span: Range<usize>) -> Self {
        Self { source: source.clone(), span }
    }

    pub(crate) fn top(source: &Source) -> Self {
        Self::new(source, 0..0)
    }

    /// The file, as it was reached from the path that was given.
    pub fn file(&self) -> &str {
        self.source.name()
    }

    /// The line, counted from one.
    pub fn line(&self) -> usize {
        self.source.position(self.span.start).0
    }

    /// The column, in characters and counted from one.
    pub fn column(&self) -> usize {
        self.source.position(self.span.start).1
    }

    /// The place as a diagnostic with no words, which says whether its line may be shown.
    pub fn excerpt(&self) -> Diagnostic {
        let mut excerpt = Diagnostic::error(&self.source, self.span.clone(), "");
        excerpt.sensitive = self.may_be_secret();
        excerpt
    }

    /// Whether the line may hold a password.
    pub(crate) fn may_be_secret(&self) -> bool {
        self.source.may_be_secret(self.span.start)
            || may_be_secret(self.source.slice(&self.whole_line()))
    }

    pub(crate) fn text(&self) -> &str {
        self.source.slice(&self.span)
    }

    /// Tells places apart, and puts them in order.
    pub(crate) fn key(&self) -> (String, usize) {
        (self.file().to_owned(), self.span.start)
    }

    /// The line on which the span starts, with its line end.
    pub(crate) fn whole_line(&self) -> Range<usize> {
        line_at(self.source.text(), self.span.start)
    }
}

/// The line that holds an offset, with its line end.
pub(crate) fn line_at(text: &str, offset: usize) -> Range<usize> {
    let (before, after) = text.split_at(text.floor_char_boundary(offset));
    let start = before.rfind('\n').map_or(0, |at| at + 1);
    start..before.len() + after.find('\n').map_or(after.len(), |at| at + 1)
}

/// Whether a line looks as if it held a password, also as part of a URL.
pub(crate) fn may_be_secret(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    // `NAME:PASSWORD@HOST`, and not `NAME:TAG@DIGEST`.
    let has_login = |(at, _): (usize, &str)| {
        let (login, host) =
            (line[..at].rsplit(['/', ' ']).next().unwrap_or_default(), &line[at + 1..]);
        let is_in_url = line[..at - login.len()].ends_with("://");
        is_in_url
            || (login.contains(':') && !host.starts_with(['$', '{']) && !host.starts_with("sha"))
    };
    SECRET_WORDS.iter().any(|word| line.contains(word)) || line.match_indices('@').any(has_login)
}
