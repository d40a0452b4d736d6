apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    volumes: [{name: v, secret: {secretName: s, optional: true, defaultMode: 755}}]
    steps: [{image: registry.lab.test/tools:multi, command: ["true"], volumeMounts: [{name: v, mountPath: /m}]}]
