apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    volumes: [{name: v, emptyDir: {}}]
    sidecars:
      - {name: side, image: registry.lab.test/tools:multi, args: [touch, /v/made], volumeMounts: [{name: v, mountPath: /v}], readinessProbe: {exec: {command: ["false"]}}}
    steps: [{name: a, image: registry.lab.test/tools:multi, volumeMounts: [{name: v, mountPath: /v}], command: [test, -e, /v/made]}]
