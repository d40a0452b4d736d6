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
  name: in
spec:
  pipelineSpec:
    tasks:
      - {name: emit, taskRef: {name: emit}}
      - {name: use, taskRef: {name: pass}, when: [{input: $(tasks.emit.results.unwritten), operator: in, values: [a]}]}
      - {name: after, runAfter: [use], taskRef: {name: pass}}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: notin
spec:
  pipelineSpec:
    tasks:
      - {name: emit, taskRef: {name: emit}}
      - {name: use, taskRef: {name: pass}, when: [{input: $(tasks.emit.results.unwritten), operator: notin, values: [a]}]}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: cel
spec:
  pipelineSpec:
    tasks:
      - {name: emit, taskRef: {name: emit}}
      - {name: use, taskRef: {name: pass}, when: [{cel: "'$(tasks.emit.results.unwritten)' == 'a'"}]}
