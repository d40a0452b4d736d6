apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: run
spec:
  pipelineSpec:
    tasks:
      - name: make
        taskSpec:
          steps:
            - name: a
              image: registry.lab.test/tools:multi
              script: |
                echo '{"inputs":[{"name":"i","values":[{"uri":"in","digest":{"sha1":"2"}}]}],"outputs":[{"name":"o","values":[{"uri":"u?a&b","digest":{"sha256":"1"}}]}]}' >$(artifacts.path)
      - name: use
        runAfter: [make]
        taskSpec:
          results: [{name: seen}]
          steps: [{name: a, image: registry.lab.test/tools:multi, script: "echo '$(tasks.make.outputs.o) $(tasks.make.inputs.i) $(tasks.make.outputs) $(tasks.make.outputs.none)' >$(results.seen.path)"}]
