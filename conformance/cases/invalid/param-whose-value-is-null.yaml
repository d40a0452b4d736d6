# message: value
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
kind: TaskRun
metadata:
  name: run
spec:
  taskRef: {name: echo}
  params: [{name: text, value: null}]
