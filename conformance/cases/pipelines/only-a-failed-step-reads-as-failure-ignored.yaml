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
      - {name: slow, onError: continue, taskSpec: {steps: [{name: a, image: registry.lab.test/tools:multi, timeout: 100ms, command: [sleep, "600"]}]}}
      - {name: typed, onError: continue, taskSpec: {results: [{name: l, type: array}], steps: [{name: a, image: registry.lab.test/tools:multi, script: "echo x >$(results.l.path)"}]}}
      - {name: config, onError: continue, taskSpec: {steps: [{name: a, image: registry.lab.test/tools:multi, command: ["true"], envFrom: [{secretRef: {name: none}}]}]}}
    finally: [{name: last, taskRef: {name: echo}, params: [{name: text, value: "$(tasks.slow.reason) $(tasks.typed.reason) $(tasks.config.reason)"}]}]
