apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {name: a}
spec:
  timeout: 1h # error: only v1beta1 | `timeouts.pipeline`
  podTemplate: {} # error: `taskRunTemplate.podTemplate`
  serviceAccountName: a # error: `taskRunTemplate.serviceAccountName`
  taskRunSpecs:
  - taskServiceAccountName: a # error: in v1 it is `serviceAccountName`
    stepOverrides: [] # error: in v1 it is `stepSpecs`
  pipelineSpec:
    finally:
    - taskSpec:
        steps:
        - resources: {} # error: in v1 it is `computeResources`
          tty: true # error: unknown field `tty` | only v1beta1
---
apiVersion: tekton.dev/v1beta1
kind: PipelineRun
metadata: {name: a}
spec:
  timeout: 1h
  timeouts: {tasks: 1m} # error: `timeout` and `timeouts` cannot both be set
  taskRunTemplate: {} # error: only v1 | `serviceAccountName`
  serviceAcountName: a # error: did you mean `serviceAccountName`?
  resources: [{name: a}] # error: `resources` | PipelineResources
  pipelineRef: {resolver: git, bundle: b} # error: `bundle` and a `resolver`
  pipelineSpec:
    resources: [] # warning: `resources` is obsolete
    tasks:
    - resources: {inputs: []} # error: PipelineResources
      taskRef: {name: a, bundle: b} # warning: `bundle` is obsolete | resolver: bundles
      taskSpec:
        resources: {} # error: PipelineResources
        stepTemplate: {name: a} # warning: `name` | no effect
        sidecars:
        - computeResources: {} # error: only v1 | is `resources`
        - resorces: {} # error: did you mean `resources`?
        - resources: 1 # error: `resources` must be a mapping
        steps:
        - readinessProbe: {} # warning: no effect
---
apiVersion: tekton.dev/v1beta1
kind: PipelineRun
metadata: {name: a}
spec:
  timeout: -1s # error: spec.timeout: | negative
  workspaces: [{name: bound, emptyDir: {}}]
  taskRunSpecs:
  - stepOverrides:
    - resources: {} # error: stepOverrides[0].name: missing field
  pipelineSpec:
    tasks:
    - name: a
      taskRef: {name: a}
      workspaces:
      - {name: a, workspace: bound}
      - {name: b, workspace: bonud} # error: undefined workspace | did you mean `bound`?
