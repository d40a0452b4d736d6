apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: pass
spec:
  steps: [{name: pass, image: registry.lab.test/tools:multi, command: ["true"]}]
---
apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: needs
spec:
  workspaces: [{name: w}]
  steps: [{name: pass, image: registry.lab.test/tools:multi, command: ["true"]}]
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: workspace
spec:
  pipelineSpec:
    tasks:
      - {name: a, taskRef: {name: pass}}
      - {name: b, runAfter: [a], taskRef: {name: needs}}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: stray-workspace
spec:
  workspaces: [{name: w, emptyDir: {}}]
  pipelineSpec:
    workspaces: [{name: w}]
    tasks: [{name: a, retries: 1, taskRef: {name: pass}, workspaces: [{name: w}]}]
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: step-action
spec:
  pipelineSpec:
    tasks: [{name: a, onError: continue, taskSpec: {steps: [{name: a, ref: {name: none}}]}}]
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: step-specs
spec:
  taskRunSpecs: [{pipelineTaskName: a, stepSpecs: [{name: none, computeResources: {}}]}]
  pipelineSpec:
    tasks: [{name: a, taskRef: {name: pass}}]
