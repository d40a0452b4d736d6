apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    steps: [{image: registry.lab.test/tools:multi, command: ["true"], env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.colour}}}]}]
