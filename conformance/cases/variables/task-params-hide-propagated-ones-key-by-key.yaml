apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: run
spec:
  params: [{name: run, value: of-run}, {name: passed, value: of-run}, {name: list, value: [a, b]}, {name: map, value: {k: v, l: w}}]
  pipelineSpec:
    params: [{name: pipeline, default: of-pipeline}]
    tasks:
      - name: a
        params: [{name: passed, value: "of-task-$(params.passed)"}, {name: map, value: {k: own}}]
        taskSpec:
          params: [{name: run, default: of-default}, {name: pipeline, default: of-default}]
          results: [{name: seen}]
          steps:
            - name: a
              image: registry.lab.test/tools:multi
              args: ["$(params.list[*])"]
              script: echo '$(params.run) $(params.passed) $(params.pipeline) $(params.list[1]) $(params.map.k) $(params.map.l)' "$@" >$(results.seen.path)
