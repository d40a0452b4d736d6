//! The text of a file, and positions in it.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::{Diagnostic, yaml};

/// A file's name and text. Clones share them.
#[derive(Clone)]
pub struct Source(Arc<File>);

struct File {
    name: String,
    text: String,
    /// Otherwise the text ends where the file could be read no further.
    is_whole: bool,
    line_starts: OnceLock<Vec<usize>>,
    secret_parts: OnceLock<Vec<Range<usize>>>,
}

impl Source {
    /// The size of the largest file that is read.
    pub const MAX_BYTES: usize = 32 << 20;

    /// Decodes UTF-8, or UTF-16 that starts with a byte order mark.
    ///
    /// UTF-8 is kept byte for byte, with its mark and its line ends, so that offsets into
    /// [`text`](Self::text) are offsets into the file.
    pub fn new(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Result<Self, Diagnostic> {
        let (name, bytes) = (name.into(), bytes.into());
        if bytes.len() > Self::MAX_BYTES {
            let message = format!("the file is larger than {} MiB", Self::MAX_BYTES >> 20);
            let source = Self::decoded(name, String::new(), false);
            return Err(Diagnostic::error(&source, 0..0, message).help("split it up"));
        }
        let text = match bytes.as_slice() {
            [0xff, 0xfe, rest @ ..] => from_utf16(rest, u16::from_le_bytes),
            [0xfe, 0xff, rest @ ..] => from_utf16(rest, u16::from_be_bytes),
            _ => from_utf8(bytes),
        };
        match text {
            Ok(text) => Ok(Self::decoded(name, text, true)),
            Err(sound_part) => {
                let end = sound_part.len();
                let message = "these bytes are neither UTF-8 nor UTF-16 with a byte order mark";
                let source = Self::decoded(name, sound_part, false);
                Err(Diagnostic::error(&source, end..end, message).help("save the file as UTF-8"))
            }
        }
    }

    fn decoded(name: String, text: String, is_whole: bool) -> Self {
        Self(Arc::new(File {
            name,
            text,
            is_whole,
            line_starts: OnceLock::new(),
            secret_parts: OnceLock::new(),
        }))
    }

    /// The name that diagnostics show.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The text, which every span indexes.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// The text in which to look for a word, which is then also found in UTF-32, and in UTF-16 with
    /// no byte order mark.
    pub fn text_without_zeros(&self) -> String {
        self.text().replace('\0', "")
    }

    /// The line and column of a byte offset. Both count from one, and columns count characters.
    pub fn position(&self, offset: usize) -> (usize, usize) {
        let offset = self.text().floor_char_boundary(offset);
        let (line, start) = self.line(offset);
        let before = self.slice(&(start..offset));
        (line, before.trim_start_matches('\u{feff}').chars().count() + 1)
    }

    /// The number of the line that holds an offset, and where that line starts.
    pub(crate) fn line(&self, offset: usize) -> (usize, usize) {
        let starts = self.0.line_starts.get_or_init(|| {
            let after_breaks = self.text().match_indices('\n').map(|(at, _)| at + 1);
            [0].into_iter().chain(after_breaks).collect()
        });
        let line = starts.partition_point(|start| *start <= offset);
        (line, starts[line - 1])
    }

    /// The text of a span, or none if it lies outside.
    pub fn slice(&self, span: &Range<usize>) -> &str {
        self.text().get(span.clone()).unwrap_or_default()
    }

    /// Whether the document around `offset` looks as if it held a Secret. This goes by the text,
    /// as it must also answer for a document that does not parse. A file that could not be read as
    /// text may hold anything.
    pub fn may_be_secret(&self, offset: usize) -> bool {
        if !self.0.is_whole {
            return true;
        }
        let parts = self.0.secret_parts.get_or_init(|| {
            let all = yaml::parts(self.text()).into_iter();
            all.filter(|part| mentions_secret(self.slice(part))).collect()
        });
        let next = parts.partition_point(|part| part.end < offset);
        parts.get(next).is_some_and(|part| part.start <= offset)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.name()).finish()
    }
}

fn mentions_secret(text: &str) -> bool {
    let is_filler = |c: char| c.is_whitespace() || matches!(c, ':' | '"' | '\'');
    let text = text.to_ascii_lowercase();
    // Zeros hide the words: such is UTF-16 with no byte order mark.
    text.contains('\0')
        || text.contains("stringdata")
        || text
            .split("kind")
            .skip(1)
            .any(|rest| rest.trim_start_matches(is_filler).starts_with("secret"))
}

/// The text, or else as much of it as comes before the first fault.
type Decoded = Result<String, String>;

fn from_utf8(bytes: Vec<u8>) -> Decoded {
    String::from_utf8(bytes).map_err(|error| {
        let first = error.as_bytes().utf8_chunks().next();
        first.map(|chunk| chunk.valid().to_owned()).unwrap_or_default()
    })
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Decoded {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::new();
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        let Ok(character) = character else { return Err(text) };
        text.push(character);
    }
    if odd_byte.is_empty() { Ok(text) } else { Err(text) }
}
