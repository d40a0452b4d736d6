//! The flags of `tekrun run`.

use serde_json::json;

use crate::fixtures::{WAIT, eventful, task};
use crate::support::{Project, object, step, task_run, wait_until};

fn with_params() -> String {
    let spec = format!(
        "
  params:
    - {{name: mode, enum: [fast, safe], description: How to build}}
    - {{name: flags, type: array}}
    - {{name: repo, properties: {{url: {{}}, rev: {{}}}}}}
    - {{name: level, default: low}}
  steps: [{}]",
        step("main", "echo $(params.mode) $(params.flags[1]) $(params.repo.url) $(params.level)")
    );
    object("Task", "build", &spec)
}

#[test]
fn missing_params_are_listed_at_once() {
    Project::new().run(&with_params(), &[]).exits(2).never("`level`").says(&[
        "the Task `build` needs a value for 3 params",
        "run.yaml:4",
        "`mode` (string, one of fast, safe): How to build",
        "`flags` (array)",
        "`repo` (object)",
        "-p mode=VALUE -p flags=A,B -p repo=rev:VALUE,url:VALUE",
    ]);
}

#[test]
fn params_follow_their_type_and_faults_name_the_flag() {
    let project = Project::new();
    let run = |more: &str| {
        let flags =
            ["-p", "mode=fast", "-p", "flags=a,b", "-p", "repo=url:git://x,rev:1", "-p", more];
        project.run(&with_params(), &flags)
    };
    run("mode=safe").exits(0).says(&["| safe b git://x low"]);
    run(r#"flags=["a", "b,c"]"#).exits(0).says(&["| fast b,c git://x low"]);
    run("mode=slow").exits(2).says(&["-p mode: `slow` is not in the enum"]);
    run("repo=url:x").exits(2).says(&["-p repo:", "`rev`"]);
    run("repo=url").exits(2).says(&["-p repo:", "k:v,k:v"]);
    run("levle=high").exits(2).says(&["has no param `levle`", "did you mean `level`?"]);
    run("level").exits(2).says(&["NAME=VALUE"]);
}

#[test]
fn params_override_a_runs_own_even_if_they_are_not_declared() {
    let tasks = task("a", "", "echo $(params.who) $(params.list[1])");
    let params = "[{name: who, value: file}, {name: list, value: [a, b]}]";
    let spec = format!("{{params: {params}, pipelineSpec: {{tasks: [{tasks}]}}}}");
    let files = object("PipelineRun", "r", &spec) + &task_run("other", "true");
    let done = Project::new().run(&files, &["-p", "who=flag", "-p", "list=c,d", "-o", "json"]);
    let runs = done.exits(0).says(&["| flag d"]).items();
    assert_eq!(runs[2]["spec"]["params"], json!(null));
}

fn with_workspaces() -> String {
    let spec = format!(
        "{{workspaces: [{{name: source}}, {{name: cache, optional: true}}], tasks: [{}, {}]}}",
        task("write", "", "echo made >$(workspaces.source.path)/file"),
        task(
            "read",
            "runAfter: [write], when: [{input: $(workspaces.cache.bound), operator: in, values: ['false']}]",
            "cat $(workspaces.source.path)/file"
        ),
    );
    object("Pipeline", "p", &spec)
}

#[test]
fn tasks_share_a_scratch_folder_and_optional_workspaces_stay_unbound() {
    Project::new().run(&with_workspaces(), &[]).exits(0).says(&["| made"]);
}

#[test]
fn a_workspace_can_be_a_folder_which_is_made_only_for_a_real_run() {
    let project = Project::new();
    let run = |flags: &[&str]| project.run(&with_workspaces(), flags);
    run(&["-w", "sorce=out"]).exits(2).says(&["no workspace `sorce`", "did you mean `source`?"]);
    run(&["-w", "source=run.yaml"]).exits(2).says(&["-w source", "not a directory"]);
    run(&["-w", "source=out/new:rw", "--dry-run"]).exits(0).prints(&["source = /", "out/new"]);
    assert!(!project.path("out").exists());
    run(&["-w", "source=out/new:rw"]).exits(0).says(&["made the folder", "out/new"]);
    assert_eq!(project.read("out/new/file"), "made\n");

    let written = "{pipelineRef: {name: p}, workspaces: [{name: source, emptyDir: {}}]}";
    let files = with_workspaces() + &object("PipelineRun", "r", written);
    project.run(&files, &["-w", "source=out:rw"]).exits(0).never("made the folder");
    assert_eq!(project.read("out/file"), "made\n");
}

#[test]
fn a_secret_comes_from_a_folder_and_is_masked_and_never_stored() {
    let project = Project::new();
    project.write("login/token", "correct-horse-battery");
    let script =
        "cat $(workspaces.login.path)/token; echo; wc -c <$(workspaces.login.path)/token; false";
    let spec = format!(
        "{{workspaces: [{{name: login, secret: {{secretName: login}}}}], taskSpec: {{steps: [{}]}}}}",
        step("main", script)
    );
    let placeholder =
        "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: x}}\n";
    let files = placeholder.to_owned() + &object("TaskRun", "r", &spec);
    let done = project.run(&files, &["--secret", "login=login", "-o", "json"]);
    done.exits(1).says(&["| ***", "| 21", "│ ***"]).never("horse");
    project.tekrun(&["logs", "r"]).prints(&["***\n21\n"]).never("horse");
    project.tekrun(&["show", "r", "-o", "yaml"]).exits(0).never("horse");
}

#[test]
fn a_secret_gets_its_type_from_its_keys_unless_the_files_give_one() {
    let project = Project::new();
    let run = task_run("r", "true");
    project.write("pull/.dockerconfigjson", "hunter2");
    let done = project.run(&run, &["--secret", "s=pull"]).exits(2).never("hunter2");
    done.says(&["--secret s:", "kubernetes.io/dockerconfigjson"]);
    let opaque = "{apiVersion: v1, kind: Secret, metadata: {name: s}, type: Opaque}\n".to_owned();
    project.run(&(opaque + &run), &["--secret", "s=pull", "--dry-run"]).exits(0);
    project.run(&run, &["--secret", "s=absent"]).exits(2).says(&["--secret s:", "is no folder"]);
    project.write("large/key", vec![b'x'; (1 << 20) + 1]);
    project.run(&run, &["--secret", "s=large"]).exits(2).says(&["1 MiB"]);
}

#[test]
fn a_secret_keeps_the_annotations_that_make_it_a_credential() {
    let project = Project::new();
    project.write("git/username", "from-the-folder");
    project.write("git/password", "also-from-the-folder");
    let files = "
apiVersion: v1
kind: Secret
metadata: {name: git, annotations: {tekton.dev/git-0: 'https://git.invalid'}}
type: kubernetes.io/basic-auth
stringData: {username: placeholder}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, secrets: [{name: git}]}
";
    let run = task_run("r", "grep from-the-folder@git.invalid ~/.git-credentials");
    project.run(&(files.to_owned() + &run), &["--secret", "git=git"]).exits(0);
}

#[test]
fn images_can_be_replaced_and_offline_asks_no_registry() {
    let project = Project::new();
    let run = task_run("r", "echo ran").replace("tekrun.local/host", "images.invalid/tool:1");
    let flags = ["--offline", "--image", "images.invalid/tool:1=tekrun.local/host"];
    project.run(&run, &flags).exits(0).says(&["| ran"]);
    let done = project.run(&run, &[&flags[..], &["--dry-run"]].concat());
    done.exits(0).prints(&["main: tekrun.local/host", "(for images.invalid/tool:1)"]);
    project.run(&run, &["--offline"]).exits(1).says(&["✗ r:", "images.invalid/tool", "offline"]);
    project.run(&run, &["--offline", "--image", "nothing"]).exits(2).says(&["OLD=NEW"]);
}

#[test]
fn a_platform_that_the_image_lacks_is_named() {
    let project = Project::new();
    let run = task_run("r", "true");
    project.run(&run, &["--platform", "linux/mips64le"]).exits(1).says(&["✗ r:", "linux/mips64le"]);
    project.run(&run, &["--platform", "a/b/c/d"]).exits(2).says(&["--platform"]);
}

#[test]
fn host_paths_and_privileges_must_be_allowed() {
    let project = Project::new();
    let file = project.write("shared/file", "of the machine\n");
    let spec = format!(
        "
  volumes: [{{name: v, hostPath: {{path: {}}}}}]
  steps:
    - image: tekrun.local/host
      securityContext: {{privileged: true}}
      volumeMounts: [{{name: v, mountPath: /shared}}]
      script: cat /shared/file",
        file.parent().unwrap().display()
    );
    let task = object("Task", "t", &spec);
    let done = project.run(&task, &[]).exits(2);
    done.says(&["run.yaml:6:", "--allow host-path", "run.yaml:9:", "--allow privileged"]);
    project.run(&task, &["--allow", "host-path"]).exits(2).never("--allow host-path");
    project.run(&task, &["--allow", "host-path,privileged"]).exits(0).says(&["| of the machine"]);
}

#[test]
fn tasks_beyond_the_jobs_are_queued() {
    let project = Project::new();
    let tasks = [task("a", "", WAIT), task("b", "", WAIT)].join(", ");
    let pipeline = format!("{{workspaces: [{{name: gate}}], tasks: [{tasks}]}}");
    project.write("run.yaml", object("Pipeline", "p", &pipeline));
    project.tekrun(&["run", "run.yaml", "--jobs", "0"]).exits(2);
    let run = project.start(&["run", "run.yaml", "--jobs", "1", "-w", "gate=gate:rw"]);
    wait_until("one runs and one is queued", || {
        let shown = project.tekrun(&["show", "last"]).stdout;
        shown.contains("main") && shown.contains("queued")
    });
    project.write("gate/open", "");
    run.finish().exits(0);
}

#[test]
fn a_dry_run_prints_the_graph_and_stores_nothing() {
    let project = Project::new();
    project.run(&eventful(), &["--dry-run"]).exits(0).prints(&[
        "PipelineRun eventful\n",
        "task flaky\n    retries   1\n    step      try: tekrun.local/host\n",
        "sidecar   db: tekrun.local/host",
        "task docs\n    when      \"a\" in [\"b\"]",
        "task outer\n\n    task inner\n",
        "task test\n    after     flaky, outer\n    matrix    2 runs\n",
    ]);
    let flags = ["-pmode=fast", "-pflags=a,b", "-prepo=url:u,rev:r", "--dry-run", "-ojson"];
    let runs = project.run(&with_params(), &flags).exits(0).items();
    assert_eq!(runs[0]["status"]["taskSpec"]["steps"][0]["script"], "echo fast b u low");
    assert!(!project.home().exists());
}

#[test]
fn a_folder_behind_a_broken_link_and_no_jobs_are_refused_in_plain_words() {
    let project = Project::new();
    let spec = format!("{{workspaces: [{{name: w}}], steps: [{}]}}", step("main", "true"));
    let task = object("Task", "t", &spec);
    std::os::unix::fs::symlink("gone", project.path("link")).unwrap();
    for binding in ["w=link", "w=link/", "w=link/below"] {
        project.run(&task, &["-w", binding]).exits(2).says(&["link is a link to gone"]);
    }
    project.run(&task, &["--jobs", "0"]).exits(2).says(&["at least 1"]);
}
