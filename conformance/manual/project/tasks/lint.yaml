apiVersion: tekton.dev/v1
kind: Task
metadata: {name: lint}
spec:
  steps: [{name: lint, image: registry.lab.test/busybox, script: echo linted}]
