//! The files as they were at an earlier commit.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use super::Overlay;
use super::program::{self, Failure};
use crate::Error;

fn git(root: &Path, args: &[&str], input: &[u8]) -> Result<Vec<u8>, Failure> {
    let mut command = Command::new("git");
    command.arg("--no-optional-locks").arg("-C").arg(root).args(args);
    program::output(&mut command, input)
}

/// The commit that `base` names, or with none HEAD, of which there may be none yet.
pub(crate) fn commit(root: &Path, base: Option<&str>) -> Result<Option<String>, Error> {
    let wanted = format!("{}^{{commit}}", base.unwrap_or("HEAD"));
    match (git(root, &["rev-parse", "--verify", "--quiet", "--end-of-options", &wanted], b""), base)
    {
        (Ok(commit), _) => Ok(Some(String::from_utf8_lossy(&commit).trim().to_owned())),
        (Err(Failure::Absent), _) => Err(Error::Unavailable("git is not installed".to_owned())),
        // Of a repository with no commit, git says nothing.
        (Err(Failure::Failed(why)), None) if why.starts_with("fatal:") => {
            Err(Error::Unavailable(why))
        }
        (Err(_), None) => Ok(None),
        (Err(_), Some(base)) => Err(Error::Usage(format!(
            "`--base`: git finds no commit `{base}` in {}; a shallow clone may have to fetch it",
            root.display()
        ))),
    }
}

/// What turns the working tree under `root` into that [`commit`].
pub(crate) fn rewind(root: &Path, base: Option<&str>) -> Result<Overlay, Error> {
    let Some(commit) = commit(root, base)? else { return Ok(Overlay::new()) };
    differences(root, &commit)
        .map_err(|failure| Error::Unavailable(format!("git fails: {failure}")))
}

fn differences(root: &Path, commit: &str) -> Result<Overlay, Failure> {
    let path = |name: &[u8]| root.join(OsStr::from_bytes(name));
    let untracked = git(root, &["ls-files", "--others", "--exclude-standard", "-z"], b"")?;
    let names = untracked.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    let mut overlay: Overlay = names.map(|name| (path(name), None)).collect();

    let flags = ["diff", "--raw", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules"];
    let changes = git(root, &[&flags[..], &[commit, "--"]].concat(), b"")?;
    let (records, mut wanted) = (Vec::from_iter(changes.split(|byte| *byte == 0)), Vec::new());
    for [record, name] in records.as_chunks().0 {
        // `:OLD_MODE NEW_MODE OLD_BLOB NEW_BLOB STATUS`
        let record = String::from_utf8_lossy(record);
        match record.split(' ').collect::<Vec<_>>()[..] {
            [":000000", ..] => drop(overlay.insert(path(name), None)),
            [mode, _, blob, ..] if mode.starts_with(":100") => {
                wanted.push((path(name), blob.to_owned()))
            }
            _ => {}
        }
    }

    let request: String = wanted.iter().map(|(_, blob)| format!("{blob}\n")).collect();
    let blobs = git(root, &["cat-file", "--batch=%(objectsize)"], request.as_bytes())?;
    let mut rest = blobs.as_slice();
    for (path, blob) in wanted {
        let lacking = || Failure::Failed(format!("it lacks the object {blob}"));
        let (content, after) = split_blob(rest).ok_or_else(lacking)?;
        overlay.insert(path, Some(content.to_vec()));
        rest = after;
    }
    Ok(overlay)
}

/// Each blob is its size, a line end, its bytes and another line end.
fn split_blob(batch: &[u8]) -> Option<(&[u8], &[u8])> {
    let (size, rest) = batch.split_at(batch.iter().position(|byte| *byte == b'\n')?);
    let (content, rest) = rest[1..].split_at_checked(str::from_utf8(size).ok()?.parse().ok()?)?;
    Some((content, rest.get(1..)?))
}
