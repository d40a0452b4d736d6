//! A file that `fix` changes.

use std::path::PathBuf;

use similar::{ChangeTag, TextDiff};
use tekrun_model::Source;
use tekrun_model::secrecy::is_public_setting;

const CONTEXT_LINES: usize = 3;

/// A file's text, before and after.
#[derive(Clone, Debug)]
pub struct Rewrite {
    /// Absolute, and with no link in it.
    pub(super) path: PathBuf,
    /// The top of its repository, or else the folder of the path that was given.
    pub(super) root: PathBuf,
    pub(super) before: Source,
    pub(super) after: String,
}

impl Rewrite {
    /// The file, as it was reached from the path that was given.
    pub fn file(&self) -> &str {
        self.before.name()
    }

    pub(super) fn old_bytes(&self) -> Vec<u8> {
        self.before.encode(self.before.text())
    }

    pub(super) fn new_bytes(&self) -> Vec<u8> {
        self.before.encode(&self.after)
    }

    /// A unified diff. It has no context where that might show a password, and a hunk whose own
    /// lines might hold one is left out.
    pub fn diff(&self) -> String {
        // `from_lines` would also end a line at a lone carriage return, and so number them otherwise.
        let old_lines: Vec<&str> = self.before.text().split_inclusive('\n').collect();
        let new_lines: Vec<&str> = self.after.split_inclusive('\n').collect();
        let diff =
            TextDiff::configure().newline_terminated(true).diff_slices(&old_lines, &new_lines);
        let old_secrets = secret_lines(&self.before);
        let new_secrets = Source::new(self.file(), &*self.after).map(|after| secret_lines(&after));
        let new_secrets = new_secrets.unwrap_or_default();
        let is_secret = |change: similar::Change<&str>| {
            let verdict = match change.old_index() {
                Some(line) => old_secrets.get(line),
                None => change.new_index().and_then(|line| new_secrets.get(line)),
            };
            // An image is still shown beside a Secret in one `List`, or below a chart's key `auth`.
            let is_public = change.value().trim().is_empty()
                || (change.tag() != ChangeTag::Equal && is_public_setting(change.value()));
            !is_public && verdict != Some(&false)
        };
        let hunks = |context| {
            let mut unified = diff.unified_diff();
            unified.context_radius(context).iter_hunks().collect::<Vec<_>>()
        };
        let is_safe = hunks(CONTEXT_LINES).iter().all(|hunk| !hunk.iter_changes().any(is_secret));
        let mut text = format!("--- a/{0}\n+++ b/{0}\n", self.file());
        for hunk in hunks(if is_safe { CONTEXT_LINES } else { 0 }) {
            if hunk.iter_changes().any(is_secret) {
                text += &format!("{} not shown, as it may hold a password\n", hunk.header());
            } else {
                text += &hunk.to_string();
            }
        }
        text
    }
}

/// For each line, whether it may hold a secret.
fn secret_lines(source: &Source) -> Vec<bool> {
    let lines = source.text().split_inclusive('\n');
    let starts = lines.scan(0, |end, line| Some(std::mem::replace(end, *end + line.len())));
    starts.map(|start| source.may_be_secret(start)).collect()
}
