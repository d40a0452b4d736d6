apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    steps:
      - {name: first, image: registry.lab.test/tools:multi, command: ["true"]}
      - {name: second, image: registry.lab.test/tools:multi, command: ["true"], securityContext: {runAsNonRoot: true}}
