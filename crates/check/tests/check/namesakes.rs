//! Many objects of one name, each in a folder of its own.

use crate::support::Repo;

#[test]
fn each_reference_means_the_object_in_its_own_folder() {
    let head = "apiVersion: tekton.dev/v1\nmetadata: {name: build}\nkind:";
    let repo = Repo::new(&[]);
    for number in 0..100 {
        let task = format!(
            "{head} Task\nspec: {{params: [{{name: p{number}}}], steps: [{{image: 'REGISTRY/app:1'}}]}}"
        );
        // Only the last run lacks the param of its own Task.
        let run = format!(
            "{head} TaskRun\nspec: {{taskRef: {{name: build}}, params: [{{name: p{}, value: a}}]}}",
            number % 99
        );
        repo.write(&format!("{number}/task.yaml"), &task);
        repo.write(&format!("{number}/run.yaml"), &run);
        repo.write(&format!("{number}/web.service"), "[Service]\nExecStart=/bin/a\n");
        let reset = if number == 7 { "" } else { "ExecStart=\n" };
        repo.write(
            &format!("{number}/web.service.d/a.conf"),
            &format!("[Service]\n{reset}ExecStart=/bin/b\n"),
        );
    }
    repo.write("run.yaml", &format!("{head} TaskRun\nspec: {{taskRef: {{name: build}}}}"));
    repo.finds(&[
        "7/web.service.d/a.conf:2 systemd-unit second ExecStart",
        "99/run.yaml:4 tekton p99",
        "run.yaml:4 unchecked several Tasks",
    ]);
}
