//! An update of a copy that is cut short.
#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use tekrun_workspace::{Changes, Edit, EditKind, Error, Ignored, Listing, Manifest, WorkingCopy};

#[test]
fn what_an_unfinished_update_has_written_is_still_the_users_edit() {
    let folder = tempfile::tempdir().unwrap();
    let volume = tempfile::tempdir().unwrap();
    let copy = WorkingCopy::new(volume.path().to_owned(), PathBuf::new());
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let list = || Listing::of(folder.path(), Ignored::Include, &[]).unwrap();
    let going_on = AtomicBool::new(false);
    write("code", "bad");
    let first = copy.update(&list(), &Manifest::default(), &going_on).unwrap();
    let saved = volume.path().join("manifest");
    first.save(&saved).unwrap();
    let mut latest = Manifest::load(&saved).unwrap().unwrap();
    fs::remove_file(saved).unwrap();

    write("code", "good");
    write("draft", "soon removed");
    latest.mark_pending(&list());
    assert!(matches!(copy.update(&list(), &latest, &AtomicBool::new(true)), Err(Error::Cancelled)));
    // This one writes every file, and its manifest is lost.
    copy.update(&list(), &latest, &going_on).unwrap();

    fs::remove_file(folder.path().join("draft")).unwrap();
    let edit = Edit { path: "code".into(), kind: EditKind::Changed };
    assert_eq!(copy.edits_since(&list(), &first, &latest), [edit]);
    let last = copy.update(&list(), &latest, &going_on).unwrap();
    assert_eq!(copy.changes(&last, &[]), Changes::default());
}
