apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: echo
spec:
  params: [{name: text}]
  results: [{name: text}]
  steps:
    - name: echo
      image: registry.lab.test/tools:multi
      command: [sh, -c, 'printf %s "$1" >$(results.text.path)', sh, "$(params.text)"]
---
apiVersion: tekton.dev/v1
kind: Pipeline
metadata:
  name: inner
spec:
  params: [{name: p, type: string}, {name: q, type: string, default: inner}]
  workspaces: [{name: w}]
  results: [{name: out, value: $(tasks.a.results.text)}]
  tasks:
    - {name: a, taskRef: {name: echo}, params: [{name: text, value: "$(params.p) $(params.q) $(context.pipelineRun.name) $(context.pipeline.name) $(workspaces.w.bound)"}]}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: run
spec:
  params: [{name: q, value: outer}]
  workspaces: [{name: shared, emptyDir: {}}]
  pipelineSpec:
    params: [{name: q}]
    workspaces: [{name: shared}]
    tasks:
      - {name: first, taskRef: {name: echo}, params: [{name: text, value: r}]}
      - {name: nested, pipelineRef: {name: inner}, params: [{name: p, value: $(tasks.first.results.text)}], workspaces: [{name: w, workspace: shared}]}
    finally:
      - {name: last, taskRef: {name: echo}, params: [{name: text, value: "$(tasks.nested.status) $(tasks.nested.reason) $(tasks.status)"}]}
