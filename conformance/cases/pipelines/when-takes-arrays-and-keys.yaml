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
    params: [{name: none, default: []}, {name: list, default: [a, b]}, {name: map, properties: {k: {type: string}}, default: {k: v}}]
    tasks:
      - {name: emit, taskRef: {name: emit}}
      - {name: in-result, taskRef: {name: pass}, when: [{input: $(params.map.k), operator: notin, values: ["$(tasks.emit.results.list[*])"]}, {input: "$(tasks.emit.results.list[1])", operator: in, values: [x, "$(tasks.emit.results.list[*])"]}, {input: $(tasks.emit.results.map.key), operator: in, values: [value]}]}
      - {name: result-no-star, taskRef: {name: pass}, when: [{input: a, operator: in, values: ["$(tasks.emit.results.list)"]}]}
      - {name: empty, taskRef: {name: pass}, when: [{input: a, operator: in, values: ["$(params.none[*])"]}]}
