apiVersion: tekton.dev/v1
kind: Task
metadata: {name: build}
spec:
  steps: [{name: build, image: registry.lab.test/busybox, script: uname -m}]
