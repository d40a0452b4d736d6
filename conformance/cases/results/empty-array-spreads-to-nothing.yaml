apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: emit
spec:
  params: [{name: list, default: '"a","b"'}]
  results:
    - {name: text}
    - {name: unwritten}
    - {name: list, type: array}
    - {name: map, properties: {key: {type: string}}}
  steps:
    - name: emit
      image: registry.lab.test/tools:multi
      script: |
        printf word >$(results.text.path)
        printf %s '[$(params.list)]' >$(results.list.path)
        printf '{"key":"value"}' >$(results.map.path)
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
kind: PipelineRun
metadata:
  name: run
spec:
  pipelineSpec:
    results: [{name: none, value: "$(tasks.emit.results.list[*])"}]
    tasks:
      - {name: emit, taskRef: {name: emit}, params: [{name: list, value: ""}]}
      - {name: whole, taskRef: {name: join}, params: [{name: items, value: "$(tasks.emit.results.list[*])"}]}
      - {name: spread, taskRef: {name: join}, params: [{name: items, value: [a, "$(tasks.emit.results.list[*])"]}]}
      - {name: fan, taskRef: {name: echo}, matrix: {params: [{name: text, value: "$(tasks.emit.results.list[*])"}]}}
