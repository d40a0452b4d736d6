apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: look
spec:
  results: [{name: seen}]
  steps: [{name: a, image: registry.lab.test/tools:multi, script: "echo $A $B $(id) >$(results.seen.path)"}]
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: run
spec:
  taskRunTemplate:
    podTemplate: {env: [{name: A, value: all}, {name: B, value: all}], securityContext: {runAsUser: 1000, runAsGroup: 2000}}
  taskRunSpecs:
    - {pipelineTaskName: a, podTemplate: {env: [{name: A, value: own}], securityContext: {runAsUser: 3000}}}
  pipelineSpec:
    tasks: [{name: a, taskRef: {name: look}}]
