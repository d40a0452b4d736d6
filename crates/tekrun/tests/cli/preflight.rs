//! `check`, `fix` and `why`, on what needs no registry.

use serde_json::json;

use crate::support::{Project, Running, object};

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
fn no_message_or_excerpt_shows_a_password() {
    let step = |rest: &str| object("Task", "t", &format!("\n  steps:\n  - image: a\n    {rest}"));
    let one_line = json!({
        "apiVersion": "tekton.dev/v1", "kind": "Task", "metadata": {"name": "t"},
        "spec": {"steps": [{"imag": "a", "env": [{"name": "A", "value": "7777777"}]}]},
    });
    for text in [
        step("env:\n    - name: A\n      value: @7777777"),
        step("env:\n    - name: A\n      value: 7777777"),
        step("env:\n    - A=7777777"),
        step("env: [{name: A, value:7777777}]"),
        step("env: [{name: A, value: a,7777777}]"),
        step("args: https://me:7777777@example.com"),
        step("script: a\n  params: [{name: password, default: 7777777.0, type: a}]"),
        step("script: a\n  params: [{name: password, default: a7777777, enum: [a]}]"),
        "db: @7777777".to_owned(),
        "secretGenerator:\n- literals:\n  - a=7777777: b: c".to_owned(),
        one_line.to_string(),
    ] {
        let project = Project::new();
        project.run(&text, &["--dry-run"]).exits(2).says(&["run.yaml"]).never("7777");
        for format in ["text", "json", "sarif", "github"] {
            let checked = project.tekrun(&["check", "--offline", "-o", format, "run.yaml"]);
            checked.exits(1).prints(&["run.yaml"]).never("7777");
        }
    }
}

#[test]
fn a_diff_shows_no_password_beside_a_change() {
    let project = Project::new();
    project.write(
        "a.service",
        "[Service]\nEnvironment=A=a \\\n B=hunter2\nExecStart=/bin/a \\\n\n b\n",
    );
    project
        .tekrun(&["fix", "--dry-run", "."])
        .exits(0)
        .prints(&["@@ -5 +4,0 @@\n-\n"])
        .never("hunter2");
}

#[test]
fn a_line_with_a_thousand_faults_is_not_drawn_for_each() {
    let task = |number| json!({"metadata": {"name": "t"}, "spec": {format!("field{number}"): 1}});
    let items: Vec<_> = (0..1000).map(task).collect();
    let list =
        json!({"apiVersion": "tekton.dev/v1", "kind": "TaskList", "items": items}).to_string();
    let last = format!("run.yaml:1:{}", list.find("\"field999").unwrap() + 1);
    let project = Project::new();
    project.run(&list, &[]).exits(2).says(&[&last]).never("metadata");
}

#[test]
fn a_write_that_fails_changes_no_file() {
    let project = Project::new();
    let long = format!("{BROKEN}#{}\n", "a".repeat(100_000));
    project.write("units/a.service", BROKEN);
    project.write("units/b.service", &long);
    let mut limited = project.other_command("sh".as_ref());
    let script = "ulimit -f 64; exec \"$0\" fix --offline units";
    limited.args(["-c", script, env!("CARGO_BIN_EXE_tekrun")]);
    let failed = Running::start(&mut limited).finish();
    failed.exits(3).says(&["cannot write units/b.service", "no file was changed"]);
    assert_eq!([project.read("units/a.service"), project.read("units/b.service")], [BROKEN, &long]);
    assert_eq!(project.path("units").read_dir().unwrap().count(), 2);
}

#[test]
fn what_another_program_prints_is_checked() {
    let project = Project::new();
    let mut shell = project.other_command("sh".as_ref());
    let script = "printf 'apiVersion: v1\\nkind: a: b' | \"$0\" check --offline /dev/stdin";
    shell.args(["-c", script, env!("CARGO_BIN_EXE_tekrun")]);
    Running::start(&mut shell).finish().exits(1).prints(&["/dev/stdin:2"]);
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

const BROKEN_UNIT: &str = "[Service]\nExecStart=/bin/a \\\n\n --b\n";

#[test]
fn a_dry_run_of_fix_foresees_a_refusal() {
    let project = Project::new();
    project.write("units/a.service", BROKEN_UNIT);
    crate::checkouts::sh(&project, "chmod a-w units/a.service");
    let dry_run = project.tekrun(&["fix", "--offline", "--dry-run", "units"]);
    dry_run.exits(3).prints(&["ExecStart"]).says(&["a.service: it is read-only"]);
}

#[test]
fn a_repository_is_checked_though_a_link_in_another_leads_to_it() {
    let project = Project::new();
    project.write("real/app/a.service", BROKEN_UNIT);
    let links = "ln -s ../real home/code; ln -s ../real/app home/app";
    crate::checkouts::sh(&project, &format!("git init -q home; git init -q real/app; {links}"));
    project.tekrun(&["check", "--offline", "home/code/app"]).exits(1);
    project.tekrun(&["check", "--offline", "home/app"]).exits(0).never("ExecStart");
    let mut from_inside = project.command(&["check", "--offline"]);
    from_inside.arg(project.path("home/app")).current_dir(project.path("real/app"));
    crate::support::Running::start(&mut from_inside).finish().exits(1);
}
