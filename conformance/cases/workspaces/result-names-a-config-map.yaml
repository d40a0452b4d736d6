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
apiVersion: v1
kind: ConfigMap
metadata:
  name: chosen
data: {k: v}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: run
spec:
  workspaces: [{name: c, configMap: {name: $(tasks.first.results.text)}}]
  pipelineSpec:
    workspaces: [{name: c}]
    tasks:
      - {name: first, taskRef: {name: echo}, params: [{name: text, value: chosen}]}
      - name: use
        runAfter: [first]
        workspaces: [{name: c}]
        taskSpec:
          workspaces: [{name: c}]
          steps: [{name: read, image: registry.lab.test/tools:multi, command: [test, -e, /workspace/c/k]}]
