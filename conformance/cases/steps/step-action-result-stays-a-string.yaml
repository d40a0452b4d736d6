apiVersion: tekton.dev/v1beta1
kind: StepAction
metadata:
  name: act
spec:
  image: registry.lab.test/tools:multi
  results: [{name: text}]
  script: echo '["a"]' >$(step.results.text.path)
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    results: [{name: text, value: $(steps.make.results.text)}]
    steps: [{name: make, ref: {name: act}}]
