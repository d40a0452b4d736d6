//! Files that several tests run.

use crate::support::{Project, Running, object, step};

/// A pipeline task with one step, which is named `main`. `more` has its other fields.
pub(crate) fn task(name: &str, more: &str, script: &str) -> String {
    format!("{{name: {name}, taskSpec: {{steps: [{}]}}, {more}}}", step("main", script))
}

/// A script that waits until the file `open` is in the workspace `gate`.
pub(crate) const WAIT: &str = "until [ -e $(workspaces.gate.path)/open ]; do sleep 0.05; done";

/// Starts a pipeline whose task `wait` runs `before`, and then waits for the file `gate/open`.
pub(crate) fn start_gated(project: &Project, before: &str) -> Running {
    let spec = format!(
        "{{pipelineSpec: {{workspaces: [{{name: gate}}], tasks: [{}, {}], finally: [{}]}}}}",
        task("wait", "", &format!("{before}\necho at the gate\n{WAIT}\necho through")),
        task("next", "runAfter: [wait]", "echo later"),
        task("tidy", "", "echo tidied"),
    );
    project.write("gated.yaml", object("PipelineRun", "gated", &spec));
    let mut run = project.start(&["run", "gated.yaml", "-w", "gate=gate", "-o", "json"]);
    run.wait_for("| at the gate");
    run
}

/// A retry, a sidecar, a skip, a nested pipeline, a matrix of which one run fails, and results.
pub(crate) fn eventful() -> String {
    let spec = format!(
        "
  pipelineSpec:
    results: [{{name: answer, value: $(tasks.flaky.results.found)}}]
    tasks:
      - name: flaky
        retries: 1
        taskSpec:
          results: [{{name: found}}]
          sidecars: [{}]
          steps: [{}, {}]
      - {}
      - {{name: outer, pipelineSpec: {{tasks: [{}]}}}}
      - name: test
        runAfter: [flaky, outer]
        matrix: {{params: [{{name: os, value: [linux, plan9]}}]}}
        taskSpec: {{params: [{{name: os}}], steps: [{}]}}",
        step("db", "echo serving"),
        step("try", "echo try $(context.task.retry-count); [ $(context.task.retry-count) = 1 ]"),
        step("tell", "echo told; printf 42 >$(results.found.path)"),
        task("docs", "when: [{input: a, operator: in, values: [b]}]", "true"),
        task("inner", "", "echo nested"),
        step("unit", "seq -f '$(params.os) %g' 12; [ $(params.os) = linux ] || exit 7"),
    );
    object("PipelineRun", "eventful", &spec)
}
