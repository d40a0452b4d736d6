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
  timeouts: {pipeline: 40s}
  pipelineSpec:
    tasks: [{name: emit, taskRef: {name: emit}}]
    finally:
      - name: last
        taskSpec:
          results: [{name: seen}]
          steps: [{name: a, image: registry.lab.test/tools:multi, script: "echo '$(tasks.emit.results.text) $(tasks.emit.status) $(tasks.emit.reason) $(tasks.status) $(context.pipelineTask.retries)' >$(results.seen.path)"}]
