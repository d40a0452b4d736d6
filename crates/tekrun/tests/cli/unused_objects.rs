//! A fault refuses the command only if it is in an object that a chosen run uses, or might.

use crate::fixtures::task;
use crate::support::{Finished, Project, object, step, task_run};

fn sound_task(name: &str) -> String {
    object("Task", name, &format!("{{steps: [{}]}}", step("main", "true")))
}

fn broken(sound: &str) -> String {
    sound.replace("script:", "scrpit:")
}

fn malformed(kind: &str, name: &str) -> String {
    object(kind, name, "\n  steps: [\n  ]]")
}

fn broken_core(kind: &str, name: &str) -> String {
    format!("---\n{{apiVersion: v1, kind: {kind}, metadata: {{name: {name}}}, typo: 1}}\n")
}

fn pipeline(name: &str, tasks: &str) -> String {
    object("Pipeline", name, &format!("{{tasks: [{tasks}]}}"))
}

/// A TaskRun with these fields in its step.
fn run_with(fields: &str) -> String {
    let step = format!("{{image: tekrun.local/host, script: 'true', {fields}}}");
    object("TaskRun", "r", &format!("{{taskSpec: {{steps: [{step}]}}}}"))
}

#[track_caller]
fn warned(yaml: &str, flags: &[&str]) -> Finished {
    let done = Project::new().run(yaml, &[flags, &["--dry-run"]].concat()).exits(0);
    done.says(&["warning", "run.yaml:", "no chosen run uses it"])
}

#[track_caller]
fn refused(yaml: &str, flags: &[&str], cause: &str) {
    let done = Project::new().run(yaml, &[flags, &["--dry-run"]].concat()).exits(2);
    done.says(&["error", cause]).never("warning").never("there is no").never("hold no");
}

#[test]
fn the_chosen_task_runs_beside_any_kind_of_fault() {
    let other_namespace = |namespace: &str| {
        sound_task("old").replace("metadata: {", &format!("metadata: {{namespace: {namespace}, "))
    };
    for unused in [
        broken(&sound_task("old")),
        malformed("Task", "old"),
        malformed("Task", "old").replace('\n', "\r\n"),
        sound_task("old") + &sound_task("old").replace("true", "false"),
        task_run("r", "true") + &task_run("r", "false"),
        other_namespace("a") + &other_namespace("b"),
        object("ClusterTask", "old", "{}"),
        object("PipelineResource", "good", "{}"),
        sound_task("old").replace("tekton.dev/v1", "tekton.dev/v9"),
        broken_core("Secret", "good"),
        broken_core("PersistentVolumeClaim", "old"),
    ] {
        warned(&(unused + &sound_task("good")), &["--task", "good"]).prints(&["TaskRun good-run-"]);
    }
    let yaml = sound_task("good") + &broken(&sound_task("old"));
    let done = Project::new().run(&yaml, &["--task", "good"]).exits(0);
    done.says(&["warning", "`scrpit`", "the Task `old` is left out", "succeeded"]);
}

#[test]
fn a_fault_never_changes_which_run_is_chosen() {
    let good = sound_task("good");
    let sound_pipeline = pipeline("p", &task("a", "", "true"));
    let broken_run = broken(&task_run("bad", "true"));
    refused(&(good.clone() + &broken(&sound_task("old"))), &[], "scrpit");
    refused(&(good.clone() + &broken(&sound_pipeline)), &[], "scrpit");
    refused(&(sound_pipeline.clone() + &broken_run), &[], "scrpit");
    refused(&(task_run("r", "true") + &broken_run), &[], "scrpit");
    refused(&broken_run, &["--run", "bad"], "scrpit");
    refused(&(good.clone() + &object("PipelinRun", "r", "{}")), &[], "unknown kind");
    refused(&(good.clone() + &malformed("TaskRun", "r")), &[], "run.yaml:");
    refused(&(good.clone() + &broken(&good)), &["--task", "good"], "scrpit");

    warned(&(task_run("r", "true") + &broken_run), &["--run", "r"]);
    warned(&(task_run("r", "true") + &broken(&sound_pipeline)), &[]);
    warned(&(sound_pipeline + &broken(&good)), &[]);
}

#[test]
fn a_document_that_cannot_be_identified_may_be_any_object() {
    let other = malformed("Task", "old");
    for unknown in [
        "---\n{kind: Task, metadata: {name: old}, ]\n".to_owned(),
        other.replace("{name: old}", "{name: old"),
        other.replace("name: old", "name: 'old-{{ .Name }}'"),
        other.clone() + &sound_task("good").replace("---\n", ""),
        "---\n{apiVersion: v1, kind: List, items: 1}\n".to_owned(),
    ] {
        refused(&(sound_task("good") + &unknown), &["--task", "good"], "run.yaml:");
    }
}

#[test]
fn a_broken_definition_is_not_taken_for_a_missing_one() {
    let old = broken(&sound_task("old"));
    let caller =
        pipeline("p", &format!("{{name: a, taskRef: {{name: old}}}}, {}", task("b", "", ":")));
    let by_ref = object("TaskRun", "r", "{taskRef: {name: old}}");
    refused(&(by_ref.clone() + &old), &[], "scrpit");
    refused(&(by_ref + &task_run("fine", "true") + &old), &[], "scrpit");
    refused(&(caller.clone() + &old), &[], "scrpit");
    let outer = pipeline("outer", "{name: a, pipelineRef: {name: p}}");
    refused(&(outer + &caller + &old), &["--pipeline", "outer"], "scrpit");
    let resolved = "{taskRef: {resolver: cluster, params: [{name: name, value: old}]}}";
    refused(&(object("TaskRun", "r", resolved) + &old), &[], "scrpit");
    let action = object("StepAction", "act", "{image: a, scrpit: b}").replace("/v1", "/v1beta1");
    let acting = object("Task", "t", "{steps: [{ref: {name: act}}]}");
    refused(&(pipeline("p", "{name: a, taskRef: {name: t}}") + &acting + &action), &[], "scrpit");

    warned(&(caller.clone() + &old), &["--skip", "a"]);
    let project = Project::new();
    project.write("copy.yaml", sound_task("old"));
    project.run(&(caller + &old), &["--use", "copy.yaml", "--dry-run"]).exits(0);
}

#[test]
fn a_broken_object_is_not_taken_for_an_absent_optional_one() {
    let optional = run_with("envFrom: [{secretRef: {name: s, optional: true}}]");
    refused(&(optional.clone() + &broken_core("Secret", "s")), &[], "typo");
    refused(&(optional.clone() + &broken_core("Secrte", "s")), &[], "unknown kind");
    refused(&(optional.clone() + &malformed("Secret", "s")), &[], "run.yaml:");
    refused(&(optional.clone() + &broken_core("ServiceAccount", "default")), &[], "typo");
    let account = "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, \
        secrets: [{name: git}]}\n";
    refused(&(optional.clone() + account + &broken_core("Secret", "git")), &[], "typo");

    warned(&(optional.clone() + &broken_core("ConfigMap", "s")), &[]);
    let in_namespace = optional.replace("{name: r}", "{name: r, namespace: a}");
    warned(&(in_namespace + &broken_core("Secret", "s, namespace: b")), &[]);
}

#[test]
fn a_name_that_a_result_gives_may_be_any_that_fits() {
    let with_second = |fields: &str| {
        let first = format!("{{results: [{{name: r}}], steps: [{}]}}", step("main", "true"));
        pipeline("p", &format!("{{name: a, taskSpec: {first}}}, {{name: b, {fields}}}"))
    };
    let reading = with_second(
        "taskSpec: {steps: [{image: a, envFrom: [{configMapRef: {name: env-$(tasks.a.results.r)}}]}]}",
    );
    refused(&(reading.clone() + &broken_core("ConfigMap", "env-prod")), &[], "typo");
    warned(&(reading + &broken_core("ConfigMap", "other")), &[]);
}
