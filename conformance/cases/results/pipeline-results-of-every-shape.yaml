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
  params: [{name: p, value: param}]
  pipelineSpec:
    params: [{name: p}]
    results:
      - {name: mixed, value: "$(tasks.emit.results.text)-$(tasks.emit.results.list[0])-$(tasks.emit.results.map.key)"}
      - {name: list, type: array, value: "$(tasks.emit.results.list[*])"}
      - {name: untyped, value: "$(tasks.emit.results.list[*])"}
      - {name: no-star, value: "$(tasks.emit.results.list)"}
      - {name: built, type: array, value: [$(tasks.emit.results.text), fixed, "$(tasks.emit.results.list[*])"]}
      - {name: map, type: object, value: "$(tasks.emit.results.map[*])"}
      - {name: built-map, type: object, value: {a: $(tasks.emit.results.text), b: fixed}}
      - {name: last, value: $(finally.last.results.text)}
    tasks: [{name: emit, taskRef: {name: emit}}]
    finally: [{name: last, taskRef: {name: echo}, params: [{name: text, value: bye}]}]
