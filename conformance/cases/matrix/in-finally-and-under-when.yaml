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
kind: Task
metadata:
  name: join
spec:
  params: [{name: items, type: array}]
  results: [{name: text}]
  steps:
    - name: join
      image: registry.lab.test/tools:multi
      args: ["$(params.items[*])"]
      script: printf '<%s>' "$@" >$(results.text.path)
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: run
spec:
  pipelineSpec:
    params: [{name: none, default: []}]
    tasks:
      - {name: guarded, taskRef: {name: echo}, when: [{input: a, operator: in, values: [b]}], matrix: {params: [{name: text, value: [a, b]}]}}
      - {name: use, taskRef: {name: join}, params: [{name: items, value: "$(tasks.guarded.results.text[*])"}]}
    finally:
      - {name: fan, taskRef: {name: echo}, matrix: {params: [{name: text, value: [same, same]}]}}
      - {name: empty, taskRef: {name: echo}, matrix: {params: [{name: text, value: "$(params.none[*])"}]}}
