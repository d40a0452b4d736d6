apiVersion: tekton.dev/v1
kind: Task
metadata: {name: a}
spec:
  workspaces: [{name: out}]
  results: [{name: r}]
  stepTemplate:
    image: a
    workingDir: $(workspaces.out) # warning: write `$(workspaces.out.path)`
  steps:
  - script: echo 1 >$(workspaces.out)/report # warning: lacks `.path` | as a command
  - script: ls $(workspaces.out.paht) # warning: did you mean `path`?
  - script: ls $(workspaces.out.folder) # warning: `.path` or `.bound`
  - script: ls $(workspaces.out.path) $(workspaces.out.bound) $(workspaces.out.claim) $(workspaces)
  - script: date >$(results.r) # warning: write `$(results.r.path)`
  - script: date >$(results['r'].path)
  - results: [{name: own}]
    script: date >$(step.results.own) # warning: write `$(step.results.own.path)`
    stdoutConfig: {path: $(results.r)} # warning: lacks `.path`
  - script: cat $(steps.step-a.exitCode) # warning: write `$(steps.step-a.exitCode.path)`
    when: [{input: $(workspaces.out), operator: in, values: [a]}] # warning: non-existent
  sidecars:
  - {name: a, image: a, args: [$(workspaces.out)]} # warning: lacks `.path`
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata: {name: a}
spec:
  taskSpec:
    steps: [{image: a, script: ls $(workspaces.propagated)}] # warning: lacks `.path`
---
apiVersion: tekton.dev/v1beta1
kind: StepAction
metadata: {name: a}
spec:
  image: a
  script: ls $(workspaces.out) # warning: lacks `.path`
