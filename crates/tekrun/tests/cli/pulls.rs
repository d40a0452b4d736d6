//! A pull that is interrupted.

use std::path::PathBuf;

use rustix::process::Signal;

use crate::registry::{FILES, Registry};
use crate::support::{Project, wait_until};

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

#[test]
fn a_cancelled_pull_leaves_no_part_of_a_layer() {
    let project = Project::new();
    project.write("run.yaml", Registry::stalling().task());
    let mut run = project.start(&["run", "run.yaml"]);
    run.wait_for("pulling");
    let sessions = || entries(project.home().join("cache/images/sessions"));
    wait_until("the layer is all but unpacked", || {
        sessions().flat_map(entries).flat_map(entries).count() == FILES || run.has_ended()
    });
    run.signal(Signal::INT);
    run.finish().exits(130);
    assert_eq!(sessions().count(), 0);
}
