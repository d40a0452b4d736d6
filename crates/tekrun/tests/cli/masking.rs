//! No text for people shows a Secret, and programs still get exact values.

use std::fs;

use serde_json::json;

use crate::support::{Finished, Project, object, step};

/// Each value has this in it, so that a leak of any is seen however it is escaped.
const MARK: &str = "FAKE";
const TOKEN: &str = "FAKEtok3n-value-123";

fn secret(token: &str) -> String {
    let data = json!({
        "token": token,
        "json": r#"{"user":"bob","password":"FAKEinner-pass-456"}"#,
        "special": "FAKE\"p@ss/wo'r d&x",
        "long": format!("/{}", "FAKE-0123456789/".repeat(30)),
    });
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": data});
    format!("---\n{secret}\n")
}

/// A pipeline task whose step has the Secret's keys as variables.
fn task(name: &str, more: &str, step: &str) -> String {
    let template = "stepTemplate: {envFrom: [{secretRef: {name: s}}]}";
    format!(
        "{{name: {name}, taskSpec: {{{template}, results: [{{name: r}}], steps: [{step}]}}, {more}}}"
    )
}

/// `login` puts the token into a result, which `deploy` prints before it fails.
fn pipeline(more: &[String]) -> String {
    let result = "$(tasks.login.results.r)";
    let deploy = "echo got $(params.url); false";
    let tasks = [
        task("login", "", &step("main", "printf https://x:$token@git.test >$(results.r.path)")),
        task(
            "deploy",
            &format!("params: [{{name: url, value: '{result}'}}]"),
            &step("main", deploy),
        ),
    ];
    let tasks = [&tasks[..], more].concat().join(", ");
    object("PipelineRun", "r", &format!("{{pipelineSpec: {{tasks: [{tasks}]}}}}"))
}

/// The first result of the run with this name, from `-o json`.
fn result(done: &Finished, run: &str) -> String {
    let item = done.items().into_iter().find(|item| item["metadata"]["name"] == run).unwrap();
    item["status"]["results"][0]["value"].as_str().unwrap().to_owned()
}

#[test]
fn results_and_diagnoses_stay_masked_when_the_secret_is_gone() {
    let project = Project::new();
    let command = |name| format!("{{image: tekrun.local/host, command: ['$({name})']}}");
    let trace = r#"#!/bin/bash
        set -x; : "$special"; set +x
        echo "$json" | cut -d '"' -f 8
        printf 'user:%s' "$token" | base64"#;
    let more = [
        task("trace", "", &step("main", trace)),
        task("quoted", "", &command("special")),
        task("cut", "", &command("long")),
    ];
    let done = project.run(&(pipeline(&more) + &secret(TOKEN)), &["-o", "json"]).exits(1);
    assert!(!done.stderr.contains(MARK), "{}", done.stderr);
    assert_eq!(result(&done, "r-login"), format!("https://x:{TOKEN}@git.test"));
    done.says(&["Results", "https://x:***@git.test", "\"***\" does not exist", "\"***...\""]);

    fs::remove_file(project.path("run.yaml")).unwrap();
    project.tekrun(&["show", "r"]).exits(0).prints(&["https://x:***@git.test"]).never(MARK);
    project.tekrun(&["show", "r", "-o", "mermaid"]).exits(0).never(MARK);
    let logs = project.tekrun(&["logs", "r", "trace"]).exits(0).never(MARK);
    logs.prints(&["+ : '***'\n", "\n***\n", "dXNlcjp***"]);
    let shown = project.tekrun(&["show", "r", "-o", "json"]);
    assert_eq!(result(&shown, "r-login"), format!("https://x:{TOKEN}@git.test"));
    // Only what a step has put into a result is in the store.
    let store = fs::read(project.home().join("state/runs.db")).unwrap();
    let store = String::from_utf8_lossy(&store);
    assert!(store.contains(TOKEN) && !store.contains("p@ss") && !store.contains("inner-pass"));
}

#[test]
fn a_kept_result_is_passed_on_exactly_and_stays_masked_after_the_secret_has_changed() {
    let project = Project::new();
    project.run(&(pipeline(&[]) + &secret(TOKEN)), &[]).exits(1);
    project.write("run.yaml", pipeline(&[]) + &secret("rotated"));
    // The second resume has the old value only through the first.
    for _ in 0..2 {
        let done = project.tekrun(&["resume", "last", "-o", "json"]).exits(1);
        assert!(!done.stderr.contains(MARK), "{}", done.stderr);
        done.says(&["login kept", "| got https://x:***@git.test", "Results", "x:***@"]);
        project.tekrun(&["show", "last"]).prints(&["login.r", "x:***@"]).never(MARK);
        let shell = project.tekrun(&["shell", "last", "--", "sh", "-c", "cat /tekton/scripts/*"]);
        shell.exits(0).prints(&[&format!("echo got https://x:{TOKEN}@git.test")]);
    }
}

#[test]
fn shell_masks_the_command_that_it_announces() {
    let project = Project::new();
    let step = "{image: tekrun.local/host, command: ['false', '--token=$(token)']}";
    let spec = format!("{{pipelineSpec: {{tasks: [{}]}}}}", task("t", "", step));
    project.run(&(object("PipelineRun", "r", &spec) + &secret(TOKEN)), &[]).exits(1);
    project.tekrun(&["shell", "r"]).exits(0).says(&["is false --token=***"]).never(MARK);
}

#[test]
fn a_param_with_a_secrets_value_is_masked_in_plans_and_errors() {
    let project = Project::new();
    let task = |more: &str| {
        let spec = format!("{{params: [{{name: p, {more}}}], steps: [{}]}}", step("main", "true"));
        object("Task", "t", &spec) + &secret(TOKEN)
    };
    let given = format!("p={TOKEN}");
    let done = project.run(&task(""), &["-p", &given, "--dry-run"]);
    done.exits(0).prints(&["p = ***"]).never(MARK);
    project.run(&task("enum: [a]"), &["-p", &given]).exits(2).says(&["***"]).never(MARK);
    let written = task(&format!("type: array, default: {TOKEN}"));
    project.run(&written, &[]).exits(2).says(&["run.yaml:5:"]).never(MARK);
}

#[test]
fn a_value_that_is_given_in_place_of_a_folder_is_not_repeated() {
    let project = Project::new();
    project.write("run.yaml", pipeline(&[]));
    let mistakes: [&[&str]; 7] = [
        &["run", "run.yaml", "--secret", "gh=token=FAKE"],
        &["run", "run.yaml", "--secret", "gh=FAKE"],
        &["run", "run.yaml", "--secret", "FAKE=="],
        &["run", "run.yaml", "--secret", "FAKE"],
        &["run", "run.yaml", "--secret==FAKE"],
        &["run", "run.yaml", "--secret", "gh", "token=FAKE"],
        &["shell", "last", "task", "--secret", "gh=token", "FAKE"],
    ];
    for arguments in mistakes {
        project.tekrun(arguments).exits(2).says(&["error"]).never(MARK);
    }
}

#[test]
fn a_secret_that_is_a_common_word_changes_no_name_or_outcome() {
    let project = Project::new();
    for word in ["login", "True", "Succeeded", "main"] {
        project.write(&format!("words/{word}"), word);
    }
    let done = project.run(&(pipeline(&[]) + &secret(TOKEN)), &["--secret", "words=words"]);
    done.exits(1).says(&["✓ login", "✗ deploy"]);
    project.tekrun(&["show", "r", "-o", "mermaid"]).prints(&["login<br>succeeded", "n1 --> n2"]);
    project.tekrun(&["logs", "r", "deploy"]).prints(&["got https://x:***@git.test"]);
}
