//! Reading files, choosing what to run, and refusing.

use std::fs::File;

use crate::fixtures::task;
use crate::support::{Project, Running, object, step, task_run};

fn bare_task(name: &str, script: &str) -> String {
    object("Task", name, &format!("{{steps: [{}]}}", step("main", script)))
}

fn bare_pipeline(name: &str) -> String {
    object("Pipeline", name, &format!("{{tasks: [{}]}}", task("only", "", "true")))
}

fn in_namespace(namespace: &str, object: &str) -> String {
    object.replace("metadata: {", &format!("metadata: {{namespace: {namespace}, "))
}

#[test]
fn a_folder_is_read_in_order_without_what_is_hidden_or_foreign() {
    let project = Project::new();
    project.write(".ci/b/deep.yml", task_run("second", "true"));
    project.write(".ci/a.yaml", task_run("first", "true"));
    let json = r#"{"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "x"}}"#;
    project.write(".ci/c.json", json);
    project.write(".ci/.git/hidden.yaml", task_run("hidden", "true"));
    project.write(".ci/notes.txt", task_run("text", "true"));
    project.write(".ci/compose.yaml", b"services: {{ not even text \xff");
    project.write(".ci/Chart.yaml", "apiVersion: v2\nname: chart\n");
    std::os::unix::fs::symlink(".", project.path(".ci/circle")).unwrap();
    let done = project.tekrun(&["run", ".ci", ".ci/a.yaml", "--dry-run", "-o", "json"]).exits(0);
    let names: Vec<_> = done.items().iter().map(|run| run["metadata"]["name"].clone()).collect();
    assert_eq!(names, ["first", "second"]);
    done.says(&["warning", "compose.yaml", "note", "LimitRange"]);
}

#[test]
fn a_dash_is_standard_input() {
    let project = Project::new();
    let file = File::open(project.write("in", task_run("piped", "echo hello"))).unwrap();
    let run = Running::start(project.command(&["run", "-"]).stdin(file));
    run.finish().exits(0).says(&["main | hello"]);
}

#[test]
fn every_error_is_shown_at_its_line_and_nothing_is_stored() {
    let project = Project::new();
    project.write("good.yaml", task_run("good", "true"));
    project.write("other.yaml", "just: text\n");
    let typo = object("Task", "typo", "\n  steps:\n    - image: x\n      scrpit: echo");
    let done = project.run(&typo, &["good.yaml", "other.yaml", "absent.yaml"]).exits(2);
    let done = done.says(&["run.yaml:8:7", "8 |       scrpit: echo", "^^^^^^", "mean `script`?"]);
    let done = done.says(&["not a Kubernetes object", "other.yaml:1", "cannot read absent.yaml"]);
    assert_eq!(done.stdout, "");
    assert!(!project.home().exists());
}

#[test]
fn no_line_of_a_secret_is_shown() {
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: hunter2}, x: 1}";
    Project::new().run(secret, &[]).exits(2).says(&["run.yaml:1:"]).never("hunter2");
}

#[test]
fn a_files_control_characters_reach_no_terminal() {
    let project = Project::new();
    project.write("a\x1b]0;x\x07.yaml", bare_task(r#""\e[2J""#, "true") + "# \x1b[2J\n");
    project.write("b.yaml", object("Task", "b", "{\u{9b}2J: 1}"));
    let run = Running::start(project.command(&["run", "."]).env("CLICOLOR_FORCE", "1"));
    run.finish().exits(2).never("\x1b]").never("\x1b[2J").never("\u{9b}").never("\x07");
}

#[test]
fn an_object_may_be_repeated_but_not_changed() {
    let project = Project::new();
    project.write("same.yaml", bare_task("t", "true"));
    project.write("other.yaml", bare_task("t", "false"));
    project.run(&bare_task("t", "true"), &["same.yaml", "--dry-run"]).exits(0);
    let done = project.tekrun(&["run", "same.yaml", "other.yaml"]).exits(2);
    done.says(&["the Task `t` is defined twice", "other.yaml:4", "same.yaml:4"]);
}

#[test]
fn each_run_sees_its_own_namespace() {
    let project = Project::new();
    let run = |name| object("TaskRun", name, "{taskRef: {name: t}}");
    let task = |space| in_namespace(space, &bare_task("t", &format!("echo of {space}")));
    let files =
        task("a") + &task("b") + &in_namespace("a", &run("ra")) + &in_namespace("b", &run("rb"));
    project.run(&files, &[]).exits(0).says(&["ra/main | of a"]).says(&["rb/main | of b"]);
    project.run(&(task("a") + &run("r")), &["--dry-run"]).exits(0);
    let foreign = task("a") + &in_namespace("b", &run("r"));
    project.run(&foreign, &[]).exits(2).says(&["there is no Task `t`"]);
    project.run(&(task("a") + &task("b") + &run("r")), &[]).exits(2).says(&["several namespaces"]);
}

#[test]
fn runs_come_before_pipelines_and_those_before_tasks_unless_a_flag_chooses() {
    let project = Project::new();
    let chosen = |yaml: &str, flags: &[&str], start: &str| {
        let done = project.run(yaml, &[flags, &["--dry-run"]].concat()).exits(0);
        assert!(done.stdout.starts_with(start), "{}", done.stdout);
    };
    let definitions = bare_task("lint", "true") + &bare_pipeline("build");
    let all = definitions.clone() + &task_run("written", "true");
    chosen(&bare_task("lint", "true"), &[], "TaskRun lint-run-");
    chosen(&bare_task(&"x".repeat(63), "true"), &[], &format!("TaskRun {}-run-", "x".repeat(53)));
    chosen(&definitions, &[], "PipelineRun build-run-");
    chosen(&all, &[], "TaskRun written");
    chosen(&all, &["--task", "lint"], "TaskRun lint-run-");
    chosen(&all, &["--pipeline", "build"], "PipelineRun build-run-");

    project.run(&all, &["--pipeline", "biuld"]).exits(2).says(&["did you mean `build`?"]);
    project.run(&all, &["--pipeline", "lint"]).exits(2).says(&["use `--task lint`"]);
    let two = definitions + &bare_pipeline("deploy");
    project.run(&two, &[]).exits(2).says(&["--pipeline NAME", "`build`, `deploy`"]);
    project.run("", &[]).exits(2).says(&["nothing to run"]);
}

#[test]
fn a_doomed_run_is_refused_alone_and_fails_among_others() {
    let project = Project::new();
    let pipeline = object("Pipeline", "p", "\n  tasks:\n    - {name: a, taskRef: {name: biuld}}");
    let doomed = bare_task("build", "true")
        + &pipeline
        + &object("PipelineRun", "r", "{pipelineRef: {name: p}}");
    let cause = ["there is no Task `biuld`", "run.yaml:12:33", "did you mean `build`?"];
    project.run(&doomed, &[]).exits(2).says(&["error"]).says(&cause);
    assert!(!project.home().exists());

    let done = project.run(&(doomed + &task_run("fine", "true")), &["-o", "json"]).exits(1);
    assert_eq!(done.says(&["warning"]).says(&cause).reasons(), ["CouldntGetTask", "Succeeded"]);
}

#[test]
fn a_misspelt_variable_is_shown_where_it_stands() {
    let task = format!(
        "{{workspaces: [{{name: files}}], results: [{{name: list, type: array}}], steps: [{}]}}",
        step("main", "ls $(workspaces.flies.path)")
    );
    let pipeline = "
  tasks:
    - {name: a, taskRef: {name: t}}
    - name: b
      taskRef: {name: t}
      params: [{name: p, value: '$(tasks.a.results.lsit[0])'}]";
    let yaml = object("Task", "t", &task) + &object("Pipeline", "p", pipeline);
    let words = ["warning", "run.yaml:5:", "`files`?", "error", "run.yaml:15:34", "`list`?"];
    Project::new().run(&yaml, &[]).exits(2).says(&words);
}
