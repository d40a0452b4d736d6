//! `resume`: the user's edits reach the run's copy, and no task stays green on other files unasked.

use std::fs;

use crate::checkouts::{chain, sh, with_checkout};
use crate::fixtures::task;
use crate::support::{Finished, Project, Terminal, object, wait_until};

/// `lint` refuses a TODO, `deploy` uses no workspace, and `test` wants good code.
fn pipeline() -> String {
    let in_workspace = |script| format!("cd $(workspaces.w.path); {script}");
    let lint = in_workspace("echo lint runs; if grep TODO code; then exit 1; fi");
    let test = in_workspace("echo test runs; echo built >>log; grep good code");
    let tasks = [
        task("lint", "", &lint),
        task("deploy", "runAfter: [lint]", "echo deploy runs"),
        task("test", "runAfter: [deploy]", &test),
    ];
    let spec = format!("{{workspaces: [{{name: w}}], tasks: [{}]}}", tasks.join(", "));
    object("Pipeline", "p", &spec)
}

/// A project in which `lint` and `deploy` have passed, and `test` has failed.
fn failed(binding: &str) -> Project {
    let project = Project::new();
    project.write("t/code", "bad");
    project.run(&pipeline(), &["-w", binding]).exits(1).says(&["deploy runs", "test runs"]);
    project
}

fn resume(project: &Project, flags: &[&str]) -> Finished {
    project.tekrun(&[&["resume", "last"], flags].concat())
}

#[test]
fn tasks_that_passed_on_other_files_are_neither_kept_nor_repeated_unasked() {
    for binding in ["w=t", "w=t:rw"] {
        let project = failed(binding);
        project.write("t/code", "good TODO");
        let question = ["edited since: `lint`", "changed code", "also repeats `deploy`", "--again"];
        resume(&project, &[]).exits(2).says(&question).says(&["--keep"]).never(" log");
        resume(&project, &["--dry-run"]).exits(0).says(&question);
        assert_eq!(project.tekrun(&["list", "-o", "json"]).items().len(), 1);
        let again = resume(&project, &["--again"]).exits(1).never("test runs");
        again.says(&["lint runs", "not kept: the files in its workspace changed"]);
    }
}

#[test]
fn a_kept_task_is_marked_until_it_runs_again() {
    let project = failed("w=t");
    project.write("t/code", "still bad TODO");
    let marked = ["lint kept", "on files that have been edited since"];
    resume(&project, &["--keep"]).exits(1).never("lint runs").says(&marked);
    resume(&project, &[]).exits(1).never("lint runs").says(&marked);
    resume(&project, &["--again"]).exits(1).says(&["lint runs", "| still bad TODO"]);
}

#[test]
fn edits_that_a_later_resume_has_laid_still_count_for_an_earlier_run() {
    let project = failed("w=t");
    let first = project.tekrun(&["list", "-o", "json"]).items();
    project.write("t/code", "good TODO");
    resume(&project, &["--keep"]).exits(0);
    let first = first[0]["metadata"]["uid"].as_str().unwrap();
    project.tekrun(&["resume", first]).exits(2).says(&["`lint`", "changed code"]);
}

#[test]
fn a_terminal_is_asked() {
    let project = failed("w=t");
    project.write("t/code", "good TODO");
    for (keys, code, outcome) in
        [("q\n", 2, "nothing was resumed"), ("what\nk\n", 0, "edited since")]
    {
        let mut terminal =
            Terminal::start_with_keys(project.command(&["resume", "last"]), (50, 140));
        terminal.wait_for(&["changed code", "[a]gain, [k]eep"]);
        terminal.type_in(keys);
        let (rows, _) = terminal.finish(code);
        assert!(
            rows.iter().skip_while(|row| !row.contains("[a]gain")).any(|row| row.contains(outcome))
        );
    }
}

#[test]
fn edits_are_laid_over_what_tasks_have_built() {
    let project = with_checkout();
    let outside = project.write("outside/lib", "private");
    let build = format!(
        "mkdir target docs/made; echo built >target/app; echo by a step >>tool
        rm -r src; ln -s {} src",
        outside.parent().unwrap().display()
    );
    let test = "cat target/app tool src/lib link/inside; ls -d docs/*; git log -1 --format=%s
        test ! -e kept.log; test ! -e .env; test -x src/lib";
    project.write("app/docs/page", "");
    project.run(&chain(&[("build", &build), ("test", test)]), &["-w", "w=app"]).exits(1);
    sh(
        &project,
        "cd app; echo edited >src/lib; chmod +x src/lib; rm -r docs link; git rm -qf kept.log
        mkdir link; echo now a folder >link/inside; echo other >.env; git commit -qm second",
    );
    let edits = ["removed docs/page", "removed kept.log", "added   link/inside", "changed src/lib"];
    resume(&project, &[]).exits(2).says(&edits).never(".env");
    let done = resume(&project, &["--keep"]).exits(0).never("docs/page");
    done.says(&["| built", "| by a step", "| edited", "| now a folder", "| docs/made", "| second"]);
    assert_eq!(project.read("outside/lib"), "private");
}

#[test]
fn the_runs_own_files_and_what_steps_wrote_are_no_edits() {
    let project = Project::new();
    let tasks =
        |test| chain(&[("build", "echo built >app; echo report >out/report"), ("test", test)]);
    project.write("code", "the same");
    project.write("secret/token", "wrong-token");
    let flags = ["-w", "w=.", "-w", "w/out=reports:rw", "--secret", "login=secret"];
    project.run(&tasks("false"), &flags).exits(1);

    project.write("run.yaml", tasks("grep -q mended run.yaml # mended"));
    project.write("secret/token", "right-token");
    fs::remove_file(project.path("code")).unwrap();
    project.write("code", "the same");
    project.tekrun(&["cp", "last", "w/app", "."]).exits(0);
    resume(&project, &[]).exits(0).never("build runs").says(&["build kept", "has not changed"]);
}

#[test]
fn nothing_is_asked_if_no_succeeded_task_has_used_the_workspace() {
    let project = Project::new();
    project.write("t/code", "bad");
    let early = task("early", "", "true");
    let pipeline = chain(&[("test", "grep good code")])
        .replace("runAfter: []", "runAfter: [early]")
        .replace("tasks: [", &format!("tasks: [{early}, "));
    project.run(&pipeline, &["-w", "w=t"]).exits(1);
    project.write("t/code", "good");
    resume(&project, &[]).exits(0).says(&["laying 1 edit", "early kept", "has not changed"]);
}

#[test]
fn a_run_of_format_1_writes_through_as_it_did() {
    let project = Project::new();
    let pipeline = chain(&[("early", "true"), ("late", "echo through >file; test -e open")]);
    fs::create_dir(project.path("t:all")).unwrap();
    project.run(&pipeline, &["-w", "w=t:all:rw"]).exits(1);
    // That format has no records of folders, and its commands no suffixes.
    let session = project.home().join("state/sessions").read_dir().unwrap().next().unwrap();
    let session = session.unwrap().path();
    fs::remove_dir_all(session.join("folders")).unwrap();
    let mut command: serde_json::Value =
        serde_json::from_slice(&fs::read(session.join("command")).unwrap()).unwrap();
    command.as_object_mut().unwrap().remove("copies_folders").unwrap();
    *command["arguments"].as_array_mut().unwrap().last_mut().unwrap() =
        serde_json::json!(std::ffi::OsString::from("w=t:all"));
    fs::write(session.join("command"), command.to_string()).unwrap();

    fs::remove_file(project.path("t:all/file")).unwrap();
    project.write("t:all/open", "");
    resume(&project, &[]).exits(0).never("early runs");
    assert_eq!(project.read("t:all/file"), "through\n");
}

#[test]
fn after_a_kill_the_users_edits_in_a_written_folder_are_told_from_the_steps() {
    let project = Project::new();
    let pipeline =
        chain(&[("early", "touch built"), ("late", "touch more; echo waiting; sleep 600")]);
    project.write("run.yaml", pipeline);
    let mut run = project.start(&["run", "run.yaml", "-w", "w=t:rw"]);
    run.wait_for("| waiting");
    let alive = run.descendants();
    run.signal(rustix::process::Signal::KILL);
    run.finish();
    wait_until("nothing is left", || alive() == 0);
    // A file's time moves in ticks, and the edit must not share one with the steps' end.
    wait_until("the edit is seen", || {
        project.write("t/edited", "edit");
        resume(&project, &["--dry-run"]).stderr.contains("edited since")
    });
    resume(&project, &[]).exits(2).says(&["`early`", "edited"]).never("built").never("more");
}

#[test]
fn an_edit_is_newer_than_what_was_built_before_it_was_laid() {
    let project = Project::new();
    project.write("t/code", "old");
    let make = "if [ ! -e app ] || [ code -nt app ]; then cp code app; fi";
    project.run(&chain(&[("build", make), ("test", "grep new app")]), &["-w", "w=t"]).exits(1);
    sh(&project, "echo new >t/code; touch -d 2001-01-01 t/code");
    resume(&project, &["--again"]).exits(0).says(&["(1 file added)"]);
}

#[test]
fn an_edit_in_a_shell_is_an_edit() {
    let project = failed("w=t");
    let edit = "cd /workspace/w; echo good TODO >code; touch scratch";
    project.tekrun(&["shell", "last", "--", "sh", "-c", edit]).exits(0);
    resume(&project, &[]).exits(2).says(&["`lint`", "code, in the run's copy"]).never("scratch");
    resume(&project, &["--again"]).exits(1).says(&["| good TODO"]).never("laying");
}

#[test]
fn the_summary_says_which_edits_have_reached_a_replaced_checkout() {
    let project = with_checkout();
    let pipeline = chain(&[("clone", "rm -rf ./* .git"), ("test", "false")]);
    project.run(&pipeline, &["-w", "w=app"]).exits(1);
    let untested = "so your edits were not tested\n";
    resume(&project, &[]).exits(1).says(&[untested]);
    project.write("app/src/lib", "edited");
    resume(&project, &["--keep"]).exits(1).says(&["except those that a resume laid"]);
    resume(&project, &["--again"]).exits(1).says(&[untested]);
}

#[test]
fn a_file_that_also_holds_the_projects_manifests_is_not_the_runs_own() {
    let project = Project::new();
    let manifests = |replicas: u32| {
        format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: unused}}}}\n---\n\
             {{apiVersion: apps/v1, kind: Deployment, metadata: {{name: app}}, spec: {{replicas: {replicas}}}}}"
        )
    };
    project.write("app.yaml", manifests(1));
    project
        .run(&chain(&[("lint", "true"), ("test", "false")]), &["app.yaml", "-w", "w=."])
        .exits(1);
    project.write("app.yaml", manifests(0));
    resume(&project, &[]).exits(2).says(&["`lint`", "changed app.yaml"]);
}
