apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    results: [{name: a}]
    steps: [{name: slow, image: registry.lab.test/tools:multi, timeout: 1s, results: [{name: r}], script: "printf x >$(results.a.path); printf y >$(step.results.r.path); sleep 600"}]
