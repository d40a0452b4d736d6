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
    tasks:
      - {name: emit, taskRef: {name: emit}}
      - {name: use, taskRef: {name: pass}, when: [{cel: "int('$(tasks.emit.results.text)') > 1"}]}
    finally: [{name: last, taskRef: {name: pass}}]
