//! Signals that come twice, processes that are stopped or killed, and locks that they hold.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use rusqlite::Connection;
use rustix::process::Signal;

use crate::support::{Project, Running, task_run, wait_until};

fn start(project: &Project, script: &str) -> Running {
    project.write("run.yaml", task_run("r", &format!("{script}\necho ready\nsleep 600 & wait")));
    let mut run = project.start(&["run", "run.yaml"]);
    run.wait_for("| ready");
    run
}

#[test]
fn signals_that_come_together_are_one_cancel() {
    let project = Project::new();
    let run = start(&project, "trap 'echo tidied; exit' TERM");
    // While it is stopped, signals of two kinds wait for it, and so arrive together on any machine.
    for signal in [Signal::STOP, Signal::TERM, Signal::INT, Signal::CONT] {
        run.signal(signal);
    }
    run.finish().exits(130).says(&["| tidied", "TaskRun r cancelled"]);
}

#[test]
fn cancel_names_a_stopped_process_and_its_request_outlasts_the_stop() {
    let project = Project::new();
    let run = start(&project, "");
    run.signal(Signal::STOP);
    let mut cancel = project.start(&["cancel", "r"]);
    cancel.wait_for(&format!("the stopped process {} (tekrun)", run.id()));
    run.signal(Signal::CONT);
    cancel.finish().exits(0).says(&["kill -CONT"]).prints(&["was cancelled"]);
    run.finish().exits(1);
}

#[test]
fn whoever_has_locked_the_store_is_named_and_holds_up_no_reader() {
    let project = Project::new();
    project.run(&task_run("r", "true"), &[]).exits(0);
    let database = Connection::open(project.home().join("state/runs.db")).unwrap();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    let sessions = File::open(project.home().join("state/sessions")).unwrap();
    let waiting = format!("waiting for the process {}", std::process::id());

    let mut writer = project.start(&["run", "run.yaml"]);
    writer.wait_for(&waiting);
    sessions.lock().unwrap();
    let mut starter = project.start(&["run", "run.yaml"]);
    starter.wait_for(&waiting);
    project.tekrun(&["list"]).exits(0).prints(&["Succeeded"]).never("waiting");

    drop((database, sessions));
    writer.finish().exits(0).never("disk");
    starter.finish().exits(0);
}

#[test]
fn a_killed_run_ends_when_it_was_last_alive() {
    let project = Project::new();
    let run = start(&project, "");
    let session = project.home().join("state/sessions").read_dir().unwrap().next().unwrap();
    let door = session.unwrap().path().join("door");
    let last_alive = || fs::metadata(&door).unwrap().modified().unwrap();
    let later = SystemTime::now() + Duration::from_secs(1);
    wait_until("it has been alive for a second more", || last_alive() > later);
    run.signal(Signal::KILL);
    run.finish();

    let shown = project.tekrun(&["show", "r", "-o", "json"]).items();
    let ended: jiff::Timestamp =
        shown[0]["status"]["completionTime"].as_str().unwrap().parse().unwrap();
    assert_eq!(ended.as_second(), jiff::Timestamp::try_from(last_alive()).unwrap().as_second());
    project.tekrun(&["show", "r"]).prints(&["interrupted after"]).never("after 0.");
}
