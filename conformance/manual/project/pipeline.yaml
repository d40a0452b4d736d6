apiVersion: tekton.dev/v1
kind: Pipeline
metadata: {name: pipeline}
spec:
  params: [{name: revision, default: main}]
  workspaces: [{name: source, optional: true}]
  tasks:
    - name: lint
      taskSpec:
        steps: [{name: lint, image: registry.lab.test/busybox, script: echo $(params.revision)}]
