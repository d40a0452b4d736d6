//! Tekton's `config-defaults` and `feature-flags` in the files of a local run.

use crate::fixtures::task;
use crate::support::{Project, object, step, task_run};

fn config_map(name: &str, data: &str) -> String {
    let metadata = format!("{{name: {name}, namespace: tekton-pipelines}}");
    format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {metadata}, data: {data}}}\n")
}

fn proxy(value: &str) -> String {
    let template = format!("'env: [{{name: PROXY, value: {value}}}]'");
    config_map("config-defaults", &format!("{{default-pod-template: {template}}}"))
}

fn pipeline(tasks: &str) -> String {
    object("Pipeline", "p", &format!("{{tasks: [{tasks}]}}"))
}

#[test]
fn defaults_reach_written_and_generated_runs_wherever_they_stand() {
    let project = Project::new();
    let script = "echo PROXY=$PROXY";
    project.run(&(task_run("r", script) + &proxy("set")), &[]).exits(0).says(&["PROXY=set"]);
    project.write("later.yaml", proxy("set"));
    let done = project.run(&pipeline(&task("a", "", script)), &["later.yaml"]).exits(0);
    done.says(&["PROXY=set"]).never("warning");
}

#[test]
fn flags_refuse_what_they_turn_off() {
    let project = Project::new();
    let guarded = pipeline(&task("a", "when: [{cel: '1 == 1'}]", "true"));
    let flags = config_map("feature-flags", "{enable-cel-in-whenexpression: 'false'}");
    project.run(&guarded, &["--dry-run"]).exits(0);
    project.run(&(guarded.clone() + &flags), &["--dry-run"]).exits(2).says(&["turned CEL off"]);

    project.write("copy.yaml", &guarded);
    let sound = pipeline(&task("a", "", "true")) + &flags;
    project.run(&sound, &["--use", "copy.yaml", "--dry-run"]).exits(2).says(&["turned CEL off"]);
}

#[test]
fn the_engine_follows_them_in_a_run_and_a_dry_run() {
    let list = step("main", "ls -d $(workspaces.w.path)");
    let spec = format!("{{taskSpec: {{workspaces: [{{name: w}}], steps: [{list}]}}}}");
    let unbound = object("TaskRun", "r", &spec);
    let project = Project::new();
    project.run(&unbound, &[]).exits(2);

    let yaml = unbound
        + &config_map("config-defaults", "{default-task-run-workspace-binding: 'emptyDir: {}'}");
    project.run(&yaml, &[]).exits(0).says(&["main | /workspace/w"]);
    project.run(&yaml, &["--dry-run"]).exits(0).prints(&["main: tekrun.local/host"]).never("fails");
    let planned = project.run(&yaml, &["--dry-run", "-o", "json"]).exits(0);
    assert!(planned.items()[0]["status"]["taskSpec"].is_object());

    let shell = ["shell", "last", "--", "ls", "-d", "/workspace/w"];
    project.tekrun(&shell).exits(0).prints(&["/workspace/w"]);
}

#[test]
fn a_resume_takes_the_settings_as_they_are_now() {
    let project = Project::new();
    let yaml = pipeline(&task("a", "", "echo PROXY=$PROXY; [ $PROXY = new ]"));
    project.run(&(yaml.clone() + &proxy("old")), &[]).exits(1);
    project.write("run.yaml", yaml + &proxy("new"));
    project.tekrun(&["resume", "last"]).exits(0).says(&["PROXY=new"]);
}

#[test]
fn steps_need_not_wait_for_sidecars() {
    let never_ready = "{name: s, image: tekrun.local/host, script: sleep 1000, \
        readinessProbe: {exec: {command: ['false']}}}";
    let spec = format!("{{sidecars: [{never_ready}], steps: [{}]}}", step("main", "true"));
    let flags = config_map("feature-flags", "{await-sidecar-readiness: 'false'}");
    Project::new().run(&(object("Task", "t", &spec) + &flags), &[]).exits(0);
}

#[test]
fn no_key_is_passed_over_in_silence() {
    let project = Project::new();
    let with = |more: &str| project.run(&(task_run("r", "true") + more), &["--dry-run"]);
    let flags = "{keep-pod-on-cancel: 'true', coschedule: disabled, typo: x, _example: text}";
    with(&config_map("feature-flags", flags))
        .exits(0)
        .says(&["data.typo: there is no such setting", "`coschedule`, `keep-pod-on-cancel`"])
        .never("data._example");
    with(&config_map("config-defaults", "{default-timeout-minutes: 1h}"))
        .exits(2)
        .says(&["whole number", "run.yaml:7"]);
    with(&config_map("config-defaults", "{default-timeout-minutes: 5}")).exits(2);
    with(&(proxy("one") + &proxy("other"))).exits(2).says(&["defined twice"]);
    with(&proxy("set").replace("tekton-pipelines", "ci")).exits(0).says(&["are not applied"]);

    let of_application = config_map("feature-flags", "{dark-mode: 'true'}");
    with(&of_application.replace(", namespace: tekton-pipelines", "")).exits(0).never("warning");
}
