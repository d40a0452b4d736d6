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
  name: fail
spec:
  steps: [{name: fail, image: registry.lab.test/tools:multi, command: ["false"]}]
---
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
  status: StoppedRunFinally
  pipelineSpec:
    tasks: [{name: a, taskRef: {name: pass}}]
    finally:
      - {name: b, retries: 1, taskRef: {name: fail}}
      - {name: c, taskRef: {name: echo}, params: [{name: text, value: "$(tasks.status) $(tasks.a.status)"}]}
