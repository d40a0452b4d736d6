//! Gets the folders of `-w` ready for a new run, and tells the user what the steps will see.

use std::fs;
use std::path::Path;

use tekrun_local::{BoundFolder, FolderBinding, Folders, Home, ListedFolder};

use crate::exit::{Failure, Result};
use crate::notice::{Notice, quoted};
use crate::view::copies::place;

/// How many of the ignored files the note names.
const MOST_NAMED: usize = 3;

/// Refuses each folder that is missing, unless it is to be made.
pub(super) fn check(folders: &Folders) -> Result<()> {
    let missing = folders.iter().filter(|folder| !folder.binding.path.exists());
    Failure::if_any_error(missing.filter_map(refusal).collect())
}

fn refusal(BoundFolder { workspace, binding, .. }: &BoundFolder) -> Option<Notice> {
    // A colon in the name of a missing folder is most likely an option that `-w` does not have.
    let has_colon = binding.path.file_name()?.as_encoded_bytes().contains(&b':');
    let help = if has_colon {
        "after a colon, -w takes `all` or `rw`; with neither, steps cannot change the folder"
    } else if binding.is_copied() {
        "correct the path; or add `:rw` to have the folder made, and to let steps write to it"
    } else {
        return None;
    };
    let place = place(workspace, &binding.sub_path);
    Some(
        Notice::error(format!("-w {place}: there is no folder {}", binding.path.display()))
            .help(help),
    )
}

/// Makes the missing folders that steps write to, and lists those that are copied.
pub(super) fn prepare(folders: &Folders, home: &Home) -> Result<Vec<ListedFolder>> {
    for folder in folders.iter().map(|folder| &folder.binding) {
        let FolderBinding { path, .. } = folder;
        if !folder.is_copied() && !path.exists() {
            let shown = path.display();
            fs::create_dir_all(path).map_err(|error| {
                Notice::error(format!("cannot make the folder {shown}: {error}"))
            })?;
            Notice::note(format!("made the folder {shown}")).print();
        }
    }
    let listed = folders.list(home)?;
    listed.iter().for_each(announce);
    Ok(listed)
}

fn announce(ListedFolder { folder, listing }: &ListedFolder) {
    let place = place(&folder.workspace, &folder.binding.sub_path);
    let mut line = format!("`{place}` is a private copy of {}", folder.binding.path.display());
    if listing.follows_git() {
        line += ", without the files that git ignores";
        line += &examples(listing.ignored());
        line += "; DIR:all includes them";
    }
    Notice::note(line).print();
    if !listing.special().is_empty() {
        let names = Vec::from_iter(listing.special().iter().map(|path| path.to_string_lossy()));
        let message = format!("sockets, pipes and devices cannot be copied: {}", quoted(&names));
        Notice::warning(message).help("DIR:rw gives steps the folder itself").print();
    }
}

fn examples(ignored: &[impl AsRef<Path>]) -> String {
    let named = ignored.iter().take(MOST_NAMED).map(|path| path.as_ref().to_string_lossy());
    let named = quoted(&Vec::from_iter(named));
    match ignored.len() {
        0 => String::new(),
        1..=MOST_NAMED => format!(" ({named})"),
        count => format!(" ({named} and {} more)", count - MOST_NAMED),
    }
}
