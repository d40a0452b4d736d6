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
  name: fail
spec:
  steps: [{name: fail, image: registry.lab.test/tools:multi, command: ["false"]}]
---
apiVersion: tekton.dev/v1
kind: Pipeline
metadata:
  name: line
spec:
  results: [{name: a, value: $(tasks.emit.results.text)}, {name: b, value: $(tasks.emit.results.unwritten)}]
  tasks: [{name: emit, taskRef: {name: emit}}]
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: unwritten
spec:
  pipelineRef: {name: line}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: index
spec:
  pipelineSpec:
    results: [{name: a, value: $(tasks.emit.results.text)}, {name: b, value: "$(tasks.emit.results.list[5])"}]
    tasks: [{name: emit, taskRef: {name: emit}}]
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: key
spec:
  pipelineSpec:
    results: [{name: a, value: $(tasks.emit.results.text)}, {name: b, value: "$(tasks.emit.results.map.none)"}]
    tasks: [{name: emit, taskRef: {name: emit}}]
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: failed
spec:
  pipelineSpec:
    results: [{name: a, value: $(tasks.emit.results.text)}, {name: b, value: $(tasks.emit.results.unwritten)}]
    tasks: [{name: emit, taskRef: {name: emit}}, {name: bad, runAfter: [emit], taskRef: {name: fail}}]
