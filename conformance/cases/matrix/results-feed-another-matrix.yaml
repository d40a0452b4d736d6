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
kind: PipelineRun
metadata:
  name: run
spec:
  pipelineSpec:
    tasks:
      - {name: one, taskRef: {name: echo}, matrix: {params: [{name: text, value: [a, b]}]}}
      - {name: two, taskRef: {name: echo}, matrix: {params: [{name: text, value: "$(tasks.one.results.text[*])"}]}, when: [{input: a, operator: in, values: ["$(tasks.one.results.text[*])"]}]}
