apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    volumes: [{name: My_Volume, emptyDir: {}}]
    steps: [{image: registry.lab.test/tools:multi, command: ["true"], volumeMounts: [{name: My_Volume, mountPath: /m}]}]
