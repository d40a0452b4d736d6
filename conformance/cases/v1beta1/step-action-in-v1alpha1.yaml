apiVersion: tekton.dev/v1alpha1
kind: StepAction
metadata:
  name: act
spec:
  image: registry.lab.test/tools:multi
  workingDir: /tmp
  securityContext: {runAsUser: 1000}
  results: [{name: r}]
  script: echo $PWD $(id -u) >$(step.results.r.path)
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec: {steps: [{name: a, ref: {name: act}}]}
