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
    results: [{name: kept, value: $(tasks.bad.results.text)}]
    tasks:
      - name: bad
        onError: continue
        taskSpec:
          results: [{name: text}]
          steps: [{name: a, image: registry.lab.test/tools:multi, script: "printf kept >$(results.text.path); exit 1"}]
      - {name: use, taskRef: {name: echo}, params: [{name: text, value: $(tasks.bad.results.text)}]}
    finally:
      - {name: last, taskRef: {name: echo}, params: [{name: text, value: "$(tasks.bad.results.text) $(tasks.bad.status) $(tasks.bad.reason) $(tasks.status)"}]}
