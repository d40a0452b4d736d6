apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    results: [{name: seen}]
    stepTemplate: {image: registry.lab.test/tools:multi, env: [{name: LOG, value: log}]}
    steps:
      - {name: a, command: [echo, one], stdoutConfig: {path: /workspace/$(LOG)}}
      - {name: b, script: ls /workspace >$(results.seen.path)}
