//! `cp`: files come out of a workspace as they are, and nothing else is read or written.

use std::fs;

use crate::checkouts::{run_in, sh, snapshot, task_in_workspace, with_checkout};
use crate::fixtures::release;
use crate::support::{Project, object, step};

#[test]
fn files_come_out_byte_for_byte_with_their_modes() {
    let project = Project::new();
    let script = r"mkdir -p dist/empty dist/sealed; printf 'a\r\n\0\377\n' >dist/sealed/data
        head -c 3000000 /dev/urandom >dist/app; cksum <dist/app >dist/sum; ln -s app dist/link
        mkfifo dist/pipe; chmod 4751 dist/app; chmod 400 dist/sealed/data; chmod 550 dist/sealed";
    project.run(&task_in_workspace(script), &[]).exits(0);
    let cp = |source: &str, destination: &str| project.tekrun(&["cp", "last", source, destination]);
    cp("w/dist", "new/out").exits(0).says(&["left out: `dist/pipe`", "copied 4 files"]);
    assert_eq!(fs::read(project.path("new/out/sealed/data")).unwrap(), b"a\r\n\0\xff\n");
    let look =
        "cd new/out; cksum <app | cmp - sum; stat -c %a app sealed sealed/data; readlink link
        ls -A empty; chmod u+w sealed";
    assert_eq!(sh(&project, look), "751\n550\n400\napp\n");

    fs::create_dir(project.path("there")).unwrap();
    for (source, destination, made) in [
        ("w/dist/sum", "there", "there/sum"),
        ("w/dist/sum", "folder/", "folder/sum"),
        ("w/dist/sum", "renamed", "renamed"),
        ("w/dist/link", "followed", "followed"),
        ("w/dist/empty", "there", "there/empty"),
    ] {
        cp(source, destination).exits(0);
        assert!(project.path(made).exists() && !project.path(made).is_symlink(), "{made}");
    }
    sh(&project, "mkfifo pipe; ln -s pipe link");
    for destination in ["pipe", "link"] {
        let forced = project.tekrun(&["cp", "last", "w/dist/sum", destination, "--force"]);
        forced.exits(2).says(&["never replaced"]);
    }
    cp("w/nothing", "x").exits(2).says(&["has no `nothing`"]);
    cp("v", "x").exits(2).says(&["no workspace `v`", "`w`"]);
    cp("w/../..", "x").exits(2).says(&["inside the workspace"]);
}

#[test]
fn no_link_leads_out_of_the_workspace_or_out_of_the_destination() {
    let project = Project::new();
    let outside = project.write("outside/private", "private");
    let outside = outside.parent().unwrap().display();
    let script = format!(
        "ln -s {outside} far; ln -s {outside}/private file; ln -s ../../../../../../../outside near
        mkdir dir; echo step >dir/private"
    );
    project.run(&task_in_workspace(&script), &[]).exits(0);
    for source in ["w/far", "w/far/private", "w/file", "w/near/private"] {
        project
            .tekrun(&["cp", "last", source, "got"])
            .exits(2)
            .says(&["leads out of the workspace"]);
    }
    sh(&project, "mkdir got; ln -s ../outside got/dir");
    project.tekrun(&["cp", "last", "w", "got"]).exits(2).says(&["overwritten: `got/dir`"]);
    project.tekrun(&["cp", "last", "w", "got", "--force"]).exits(0);
    assert!(project.path("got/file").is_symlink() && !project.path("got/dir").is_symlink());
    assert_eq!(project.read("outside/private"), "private");
}

#[test]
fn nothing_is_overwritten_unasked_and_never_a_folder_or_gits_own_files() {
    let project = with_checkout();
    let script = "echo formatted >src/main; echo made >a-new-file
        mkdir .git/hooks; echo planted >.git/hooks/pre-commit; rm tool; echo file >target";
    run_in(&project, &["w=app"], script).exits(0);
    let before = snapshot(&project.path("app"));
    let cp = |flags: &[&str]| project.tekrun(&[&["cp", "last", "w", "app"], flags].concat());
    cp(&[]).exits(2).says(&["overwritten: `app/src/main`", "--force"]).never("src/lib");
    cp(&["--force"]).exits(2).says(&["never replaced: `app/target`"]);
    assert_eq!(snapshot(&project.path("app")), before);

    let repository = snapshot(&project.path("app/.git"));
    fs::remove_dir_all(project.path("app/target")).unwrap();
    cp(&["--force"]).exits(0).says(&["never overwritten", "copied 3 files"]);
    assert_eq!(project.read("app/src/main"), "formatted\n");
    assert!(project.path("app/tool").exists());
    assert_eq!(snapshot(&project.path("app/.git")), repository);
}

#[test]
fn a_workspace_is_found_by_its_sub_path_also_after_a_resume() {
    let project = Project::new();
    project.run(&release("false"), &["-w", "gate=gate:rw"]).exits(1);
    project.tekrun(&["resume", "last"]).exits(1);
    for (run, destination) in [("last", "of-pipeline"), ("release-fetch", "of-task")] {
        project.tekrun(&["cp", run, "work/file", destination]).exits(0);
        assert_eq!(project.read(destination), "source\n");
    }
    project.tekrun(&["cp", "last", "gate", "got"]).exits(0);
    assert_eq!(project.read("got/ran"), project.read("gate/ran"));

    let spec = format!(
        "{{workspaces: [{{name: w, emptyDir: {{}}}}], taskSpec: {{steps: [{}]}}}}",
        step("main", "true")
    );
    project.run(&object("TaskRun", "brief", &spec), &[]).exits(0);
    project.tekrun(&["cp", "last", "w", "x"]).exits(2).says(&["ended with its pods"]);
}
