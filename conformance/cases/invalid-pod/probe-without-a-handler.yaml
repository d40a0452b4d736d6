apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    sidecars: [{name: s, image: registry.lab.test/tools:multi, command: [sleep, "1"], readinessProbe: {periodSeconds: 1}}]
    steps: [{name: pass, image: registry.lab.test/tools:multi, command: ["true"]}]
