apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    steps: [{name: a, image: registry.lab.test/tools:multi, script: "echo text >$(step.artifacts.path)"}]
