//! `check`, `fix` and `why`, on what needs no registry.

use crate::support::Project;

const BROKEN: &str = "[Service]\nExecStart=/bin/a \\\n\n\t--b\n";

#[test]
fn a_fault_is_shown_once_with_its_places_and_then_mended() {
    let project = Project::new();
    for name in ["a.service", "b c.service"] {
        project.write(name, BROKEN);
    }
    let checked = project.tekrun(&["check", "."]).exits(1);
    assert_eq!(checked.stdout.matches("cut short by a blank line").count(), 1);
    checked.prints(&["in 2 places", "a.service:3", "b c.service:3", "2 errors", "mends 2"]);

    let diff = "--- a/a.service\n+++ b/a.service\n@@ -1,4 +1,3 @@\n [Service]\n ExecStart=/bin/a \\\n-\n \t--b\n";
    project
        .tekrun(&["fix", "--dry-run", "."])
        .exits(0)
        .prints(&[diff])
        .says(&["would change 2 files"]);
    assert_eq!(project.read("a.service"), BROKEN);
    project.tekrun(&["fix", "."]).exits(0).says(&["changed 2 files"]);
    project.tekrun(&["check", "."]).exits(0).prints(&["2 checked: 0 errors"]);
}

#[test]
fn a_line_that_may_hold_a_password_gets_no_excerpt() {
    let project = Project::new();
    project.write("a.service", "[Service]\nExecStart=/bin/a\nEnvironment=\"DB=hunter2\n");
    let checked =
        project.tekrun(&["check", "a.service"]).exits(0).prints(&["a.service:3", "1 warning"]);
    assert!(!checked.stdout.contains("hunter2"));
}

#[test]
fn bad_usage_is_refused() {
    let project = Project::new();
    project.write("empty.yaml", "");
    project.tekrun(&["check", "--nodes", "aarch64", "."]).exits(2).says(&["write `arm64`"]);
    project.tekrun(&["fix", "-"]).exits(2).says(&["files that it can write"]);
    project.tekrun(&["why", "secret/a"]).exits(2).says(&["not one of Pod"]);
    project.tekrun(&["why", "-f", "empty.yaml"]).exits(2).says(&["holds no pod"]);
}
