//! A file that `fix` changes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use similar::{ChangeTag, TextDiff};
use tekrun_model::Source;

use crate::Error;
use crate::text::may_be_secret;

const CONTEXT_LINES: usize = 3;
const DRAFT: &str = ".tekrun-fix";

/// A file's text, before and after.
#[derive(Clone, Debug)]
pub struct Rewrite {
    pub(super) path: PathBuf,
    pub(super) before: Source,
    pub(super) after: String,
}

impl Rewrite {
    /// The file, as it was reached from the path that was given.
    pub fn file(&self) -> &str {
        self.before.name()
    }

    /// A unified diff. It has no context where that might show a password, and a line that might
    /// hold one is left out.
    pub fn diff(&self) -> String {
        let diff = TextDiff::from_lines(self.before.text(), &self.after);
        let old_lines: Vec<&str> = self.before.text().split_inclusive('\n').collect();
        let starts = Vec::from_iter(
            old_lines.iter().scan(0, |end, line| Some(std::mem::replace(end, *end + line.len()))),
        );
        let is_secret = |change: &similar::Change<&str>| {
            let start = change.old_index().and_then(|line| starts.get(line));
            let is_in_secret = start.is_some_and(|at| self.before.may_be_secret(*at));
            let holds_data = change.tag() == ChangeTag::Equal
                || change.value().contains("dockerc")
                || change.value().contains("ata\"");
            may_be_secret(change.value())
                || (is_in_secret && holds_data)
                || change.value().contains("\"Secret\"")
        };
        let hunks =
            |context| diff.unified_diff().context_radius(context).iter_hunks().collect::<Vec<_>>();
        let is_safe =
            hunks(CONTEXT_LINES).iter().all(|hunk| !hunk.iter_changes().any(|it| is_secret(&it)));
        let mut text = format!("--- a/{0}\n+++ b/{0}\n", self.file());
        for hunk in hunks(if is_safe { CONTEXT_LINES } else { 0 }) {
            if hunk.iter_changes().any(|it| is_secret(&it)) {
                text += &format!("{} not shown, as it may hold a password\n", hunk.header());
            } else {
                text += &hunk.to_string();
            }
        }
        text
    }

    /// Replaces the file in one step. Its mode, owner and encoding stay, and so does a link to it.
    ///
    /// # Errors
    ///
    /// If it cannot be written, or has changed since it was read.
    pub fn write(&self) -> Result<(), Error> {
        self.replace().map_err(|error| Error::Write(self.file().into(), error))
    }

    fn replace(&self) -> io::Result<()> {
        let path = self.path.canonicalize()?;
        let folder = path.parent().unwrap_or(&path);
        // For the draft, whose name is fixed so that the next `fix` removes one that a kill has left.
        let _turn = File::open(folder).inspect(|folder| drop(folder.lock()));
        let _ = fs::remove_file(folder.join(DRAFT));
        let (old, metadata) = (fs::read(&path)?, fs::metadata(&path)?);
        let units = || "\u{feff}".encode_utf16().chain(self.after.encode_utf16());
        let new: Vec<u8> = match old[..] {
            [0xff, 0xfe, ..] => units().flat_map(u16::to_le_bytes).collect(),
            [0xfe, 0xff, ..] => units().flat_map(u16::to_be_bytes).collect(),
            _ => self.after.clone().into(),
        };
        if old == new {
            return Ok(());
        }
        if !Source::new("", old).is_ok_and(|now| now.text() == self.before.text()) {
            return Err(io::Error::other("it has changed since it was read"));
        }
        let mut file = tempfile::Builder::new().prefix(DRAFT).rand_bytes(0).tempfile_in(folder)?;
        file.write_all(&new)?;
        // Only root may give a file away, and anyone else's copy is theirs, as with any editor.
        let _ =
            std::os::unix::fs::fchown(file.as_file(), Some(metadata.uid()), Some(metadata.gid()));
        file.as_file().set_permissions(metadata.permissions())?;
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    }
}
