apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {name: on-pull-request}
spec:
  pipelineSpec:
    workspaces: [{name: source, optional: true}]
    tasks:
      - name: clone
        taskSpec:
          steps: [{name: clone, image: registry.lab.test/busybox, script: "echo {{ revision }}"}]
      - name: test
        taskSpec:
          steps: [{name: test, image: registry.lab.test/busybox, script: echo tested}]
