apiVersion: tekton.dev/v1
kind: Pipeline
metadata: {name: ci}
spec:
  workspaces: [{name: source}]
  tasks:
    - name: clone
      taskSpec:
        results: [{name: commit}]
        steps: [{name: clone, image: registry.lab.test/busybox, script: "false"}]
    - name: lint
      taskSpec:
        steps: [{name: lint, image: registry.lab.test/busybox, script: echo linted}]
    - name: test
      taskSpec:
        steps: [{name: test, image: registry.lab.test/busybox, script: echo tested}]
