apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    params: [{name: s, default: ""}]
    steps: [{image: registry.lab.test/tools:multi, command: ["true"], env: [{name: A, valueFrom: {secretKeyRef: {name: $(params.s), key: k, optional: true}}}]}]
