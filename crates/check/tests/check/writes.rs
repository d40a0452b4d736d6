//! `fix` changes all its files or none, and nothing of a file but its text.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use crate::support::Repo;

const BROKEN: &str = "[Service]\nExecStart=/bin/a \\\n\n --b\n";
const NAMES: [&str; 3] = ["a/a.service", "b/b.service", "c/c.service"];

fn broken_units() -> Repo {
    Repo::new(&NAMES.map(|name| (name, BROKEN)))
}

fn set_mode(repo: &Repo, name: &str, mode: u32) {
    fs::set_permissions(repo.path(name), Permissions::from_mode(mode)).unwrap();
}

#[track_caller]
fn assert_untouched(repo: &Repo) {
    for name in NAMES {
        assert_eq!(repo.read(name), BROKEN);
        assert_eq!(repo.path(name).parent().unwrap().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn a_file_that_is_read_only_or_hard_linked_is_refused_by_name() {
    let repo = broken_units();
    set_mode(&repo, NAMES[1], 0o444);
    fs::hard_link(repo.path(NAMES[2]), repo.path("../other-name")).unwrap();
    let error = repo.try_fix(&[]).unwrap().write().unwrap_err().to_string();
    for words in
        ["b.service: it is read-only", "c.service: it has another hard link", "no file was"]
    {
        assert!(error.contains(words), "{error}");
    }
    assert_untouched(&repo);
}

#[test]
fn one_folder_that_cannot_be_written_leaves_every_file_as_it_was() {
    let repo = broken_units();
    let repair = repo.try_fix(&[]).unwrap();
    set_mode(&repo, "b", 0o555);
    // Root may write into any folder, but not into one that is gone.
    let is_root = repo.path("").metadata().unwrap().uid() == 0;
    if is_root {
        fs::rename(repo.path("b"), repo.path("moved")).unwrap();
    }
    let error = repair.write().unwrap_err().to_string();
    if is_root {
        fs::rename(repo.path("moved"), repo.path("b")).unwrap();
    }
    set_mode(&repo, "b", 0o755);
    assert!(error.contains("b/b.service"), "{error}");
    assert_untouched(&repo);
}

#[test]
fn the_mode_the_owner_and_the_attributes_stay() {
    let repo = broken_units();
    let path = repo.path(NAMES[0]);
    set_mode(&repo, NAMES[0], 0o750);
    // Only root can give a file away, and only some file systems take attributes.
    let _kept = chown(&path, Some(1234), Some(1234));
    let _lacking = xattr::set(&path, "user.note", b"kept");
    let traits = || {
        let metadata = path.metadata().unwrap();
        (metadata.mode(), metadata.uid(), metadata.gid(), xattr::get(&path, "user.note").ok())
    };
    let before = traits();
    assert_eq!(repo.fix(&[]).rewrites.len(), 3);
    assert_eq!(traits(), before);
}

#[test]
fn a_file_with_two_names_is_fixed_once() {
    let repo = Repo::new(&[("a.service", BROKEN), (".tekrun-fix.left.tmp", "")]);
    repo.link("b.service", "a.service");
    assert_eq!(repo.fix(&[]).rewrites.len(), 1);
    assert_eq!(repo.read("b.service"), BROKEN.replace("\n\n", "\n"));
    assert!(repo.path("b.service").is_symlink() && !repo.path(".tekrun-fix.left.tmp").exists());
}
