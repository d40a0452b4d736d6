apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    params: [{name: file, default: /workspace/deep/log}]
    results: [{name: seen}]
    stepTemplate: {image: registry.lab.test/tools:multi, workingDir: /workspace}
    steps:
      - {name: a, command: [echo, one], stdoutConfig: {path: $(params.file)}}
      - {name: b, onError: continue, script: "echo two >&2; exit 3", stderrConfig: {path: deep/log}}
      - {name: c, results: [{name: r}], command: [echo, three], stdoutConfig: {path: $(step.results.r.path)}}
      - {name: d, script: "(cat deep/log; stat -c %a deep deep/log) >$(results.seen.path)"}
