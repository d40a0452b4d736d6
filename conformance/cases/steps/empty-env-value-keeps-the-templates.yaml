apiVersion: v1
kind: ConfigMap
metadata:
  name: c
data: {k: map}
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: value
spec:
  taskSpec:
    results: [{name: seen}]
    stepTemplate: {env: [{name: A, valueFrom: {configMapKeyRef: {name: c, key: k}}}, {name: B, value: template}, {name: C, value: template}]}
    steps:
      - name: look
        image: registry.lab.test/tools:multi
        env: [{name: A, value: step}, {name: B, valueFrom: {configMapKeyRef: {name: c, key: k}}}, {name: C, value: ""}]
        script: echo "$A $B $C" >$(results.seen.path)
