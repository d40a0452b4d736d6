apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: with-command
spec:
  taskSpec:
    steps: [{name: a, image: registry.lab.test/tools:absent, command: ["true"]}]
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: without-command
spec:
  taskSpec:
    steps: [{name: a, image: registry.lab.test/tools:absent}]
