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
  pipelineSpec:
    tasks:
      - name: fan
        taskRef: {name: echo}
        matrix:
          include:
            - {name: one, params: [{name: text, value: a}]}
            - {name: two, params: [{name: text, value: b}, {name: extra, value: e}]}
