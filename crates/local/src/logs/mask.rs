//! Keeps the values of Secrets out of logs.

use std::collections::BTreeSet;
use std::ops::Bound;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::prelude::{BASE64_STANDARD, Engine};
use tekrun_model::kubernetes::Secret;

const STARS: &[u8] = b"***";
/// Masking a shorter value would garble the log, and give the value away by its context.
const SHORTEST: usize = 3;

/// What to hide. No pattern spans lines, so a value that is printed line by line is hidden too.
#[derive(Debug, Default)]
pub(crate) struct Mask {
    patterns: BTreeSet<Vec<u8>>,
    longest: usize,
    searcher: Option<AhoCorasick>,
}

/// As a password stands in the URL of `.git-credentials`.
fn percent_encoded(value: &[u8]) -> Vec<u8> {
    let encode = |byte: &u8| match byte.is_ascii_alphanumeric() || b"-_.~$&+,;=".contains(byte) {
        true => vec![*byte],
        false => format!("%{byte:02X}").into_bytes(),
    };
    value.iter().flat_map(encode).collect()
}

/// The logins inside one of Docker's config files.
fn docker_logins(json: &serde_json::Value, found: &mut Vec<Vec<u8>>) {
    for (key, value) in json.as_object().into_iter().flatten() {
        match (key.as_str(), value.as_str()) {
            ("auth", Some(encoded)) => {
                let login = BASE64_STANDARD.decode(encoded).unwrap_or_default();
                found.extend(login.splitn(2, |byte| *byte == b':').nth(1).map(<[u8]>::to_vec));
                found.push(encoded.into());
            }
            ("password" | "identitytoken" | "registrytoken", Some(text)) => found.push(text.into()),
            _ => docker_logins(value, found),
        }
    }
}

/// A Secret's values, also in the forms in which tekrun itself hands them to steps.
fn forms(secret: &Secret) -> Vec<Vec<u8>> {
    let value = |key: &str| Some(&secret.data.as_ref()?.get(key)?.0[..]);
    let mut forms = Vec::new();
    for bytes in secret.data.iter().flatten().map(|(_, value)| &value.0) {
        if bytes.trim_ascii().len() >= SHORTEST {
            forms.push(bytes.clone());
            forms.push(BASE64_STANDARD.encode(bytes).into_bytes());
        }
        docker_logins(&serde_json::from_slice(bytes).unwrap_or_default(), &mut forms);
    }
    if let (Some(user), Some(password)) = (value("username"), value("password")) {
        forms.push(BASE64_STANDARD.encode([user, b":", password].concat()).into_bytes());
        forms.push(percent_encoded(password));
    }
    forms
}

impl Mask {
    pub(crate) fn new<'a>(
        secrets: impl IntoIterator<Item = &'a Secret>,
    ) -> Result<Self, aho_corasick::BuildError> {
        let forms: Vec<Vec<u8>> = secrets.into_iter().flat_map(forms).collect();
        let lines = forms.iter().flat_map(|form| form.split(|byte| *byte == b'\n'));
        let lines = lines.map(<[u8]>::trim_ascii).filter(|line| line.len() >= SHORTEST);
        let patterns: BTreeSet<Vec<u8>> = lines.map(<[u8]>::to_vec).collect();
        let Some(longest) = patterns.iter().map(Vec::len).max() else { return Ok(Self::default()) };
        let searcher =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&patterns)?;
        Ok(Self { patterns, longest, searcher: Some(searcher) })
    }

    pub(crate) fn text(&self, text: &str) -> String {
        let mut masked = Vec::new();
        self.apply(text.as_bytes(), text.len(), &mut masked);
        String::from_utf8_lossy(&masked).into_owned()
    }

    pub(super) fn stream(&self) -> Stream<'_> {
        Stream { mask: self, held: Vec::new() }
    }

    /// Masks `bytes` up to `limit`, or to the end of a value that spans it, and says how far it got.
    fn apply(&self, bytes: &[u8], limit: usize, masked: &mut Vec<u8>) -> usize {
        let mut copied = 0;
        let found = self.searcher.iter().flat_map(|searcher| searcher.find_iter(bytes));
        for value in found.take_while(|value| value.start() < limit) {
            masked.extend_from_slice(&bytes[copied..value.start()]);
            masked.extend_from_slice(STARS);
            copied = value.end();
        }
        let end = copied.max(limit);
        masked.extend_from_slice(&bytes[copied..end]);
        end
    }

    /// Where the earliest value starts that more bytes could complete.
    fn undecided(&self, bytes: &[u8]) -> usize {
        let could_grow = |start: &usize| {
            let tail = &bytes[*start..];
            let mut after =
                self.patterns.range::<[u8], _>((Bound::Excluded(tail), Bound::Unbounded));
            after.next().is_some_and(|pattern| pattern.starts_with(tail))
        };
        (bytes.len().saturating_sub(self.longest)..bytes.len())
            .find(could_grow)
            .unwrap_or(bytes.len())
    }
}

/// Masks output that comes in pieces. It holds back only what may be the start of a value.
pub(super) struct Stream<'a> {
    mask: &'a Mask,
    held: Vec<u8>,
}

impl Stream<'_> {
    /// Appends to `masked` all that is decided.
    pub(super) fn push(&mut self, bytes: &[u8], masked: &mut Vec<u8>) {
        let mask = self.mask;
        // Mostly nothing is held, and a copy is spared.
        if self.held.is_empty() {
            let end = mask.apply(bytes, mask.undecided(bytes), masked);
            self.held.extend_from_slice(&bytes[end..]);
        } else {
            self.held.extend_from_slice(bytes);
            let end = mask.apply(&self.held, mask.undecided(&self.held), masked);
            self.held.drain(..end);
        }
    }

    pub(super) fn finish(&mut self, masked: &mut Vec<u8>) {
        let held = std::mem::take(&mut self.held);
        self.mask.apply(&held, held.len(), masked);
    }
}

#[cfg(test)]
mod tests {
    use tekrun_model::kubernetes::ByteString;

    use super::*;

    fn mask(entries: &[(&str, &str)]) -> Mask {
        let data =
            entries.iter().map(|(key, it)| ((*key).into(), ByteString(it.as_bytes().into())));
        Mask::new([&Secret { data: Some(data.collect()), ..Secret::default() }]).unwrap()
    }

    #[test]
    fn a_value_is_hidden_wherever_the_output_is_cut() {
        let mask = mask(&[("a", "sesame"), ("b", "sesame-seed"), ("c", "line one\r\nline two\n")]);
        let output = "sessesame-seed, sesame-see, line two sesa";
        for size in 1..=output.len() {
            let (mut stream, mut seen) = (mask.stream(), Vec::new());
            output.as_bytes().chunks(size).for_each(|chunk| stream.push(chunk, &mut seen));
            stream.finish(&mut seen);
            assert_eq!(String::from_utf8(seen).unwrap(), "ses***, ***-see, *** sesa", "{size}");
        }
    }

    #[test]
    fn only_the_start_of_a_value_is_held_back() {
        let mut seen = Vec::new();
        mask(&[("a", "sesame")]).stream().push(b"50% ses", &mut seen);
        assert_eq!(seen, b"50% ");
    }

    #[test]
    fn the_forms_in_credential_files_are_hidden() {
        let config = r#"{"auths": {"r.test": {"auth": "ZXZlOnN3b3JkZmlzaA=="}}}"#;
        let mask = mask(&[("username", "al"), ("password", "p@ss"), (".dockerconfigjson", config)]);
        let text = "https://al:p%40ss@git YWw6cEBzcw== cEBzcw== swordfish ZXZlOnN3b3JkZmlzaA==";
        assert_eq!(mask.text(text), "https://al:***@git *** *** *** ***");
    }
}
