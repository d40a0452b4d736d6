//! Finds the line and column of an offset without reading the line, which may be the whole file.

use std::ops::Range;

/// The most bytes that are read to count the characters before an offset.
const BLOCK: usize = 256;

pub(super) struct LineIndex {
    starts: Vec<usize>,
    /// How many characters start before each multiple of [`BLOCK`].
    chars_before_block: Vec<usize>,
    length: usize,
}

impl LineIndex {
    pub(super) fn new(text: &str) -> Self {
        let after_breaks = text.match_indices('\n').map(|(at, _)| at + 1);
        let totals = text.as_bytes().chunks(BLOCK).scan(0, |total, block| {
            *total += count_char_starts(block);
            Some(*total)
        });
        Self {
            starts: [0].into_iter().chain(after_breaks).collect(),
            chars_before_block: [0].into_iter().chain(totals).collect(),
            length: text.len(),
        }
    }

    /// The line that holds an offset, counted from zero.
    pub(super) fn line_of(&self, offset: usize) -> usize {
        self.starts.partition_point(|start| *start <= offset) - 1
    }

    pub(super) fn span(&self, line: usize) -> Range<usize> {
        self.starts[line]..self.starts.get(line + 1).copied().unwrap_or(self.length)
    }

    /// `text` is the one that this was made from.
    pub(super) fn count_chars(&self, text: &str, span: Range<usize>) -> usize {
        let chars_before = |offset: usize| {
            let block = offset / BLOCK;
            let rest = &text.as_bytes()[block * BLOCK..offset];
            self.chars_before_block[block] + count_char_starts(rest)
        };
        chars_before(span.end) - chars_before(span.start)
    }
}

/// A block may start or end inside a character, so this counts the bytes that continue none.
fn count_char_starts(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| !matches!(byte, 0x80..0xc0)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn characters_are_counted_across_blocks() {
        let text = "aé漢😀".repeat(BLOCK);
        let index = LineIndex::new(&text);
        for (count, (offset, _)) in text.char_indices().enumerate() {
            assert_eq!(index.count_chars(&text, 0..offset), count);
        }
        assert_eq!(index.count_chars(&text, 0..text.len()), 4 * BLOCK);
    }

    #[test]
    fn only_the_blocks_at_the_ends_of_a_span_are_read() {
        let text = "é".repeat(100 * BLOCK);
        let index = LineIndex::new(&text);
        // Reading the middle of this text would give another count.
        let ends = "é".repeat(BLOCK / 2);
        let other = [&*ends, &"a".repeat(text.len() - 2 * BLOCK), &ends].concat();
        assert_eq!(index.count_chars(&other, 2..text.len() - 2), 100 * BLOCK - 2);
    }
}
