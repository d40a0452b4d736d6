apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: run
spec:
  pipelineSpec:
    tasks:
      - name: choose
        taskSpec:
          results: [{name: image}]
          steps: [{name: echo, image: registry.lab.test/tools:multi, script: echo registry.lab.test/tools:multi >$(results.image.path)}]
      - name: use
        params: [{name: image, value: $(tasks.choose.results.image)}]
        taskSpec:
          params: [{name: image}]
          steps: [{name: pass, image: $(params.image), command: ["true"]}]
