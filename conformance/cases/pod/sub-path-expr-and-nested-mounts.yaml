apiVersion: v1
kind: ConfigMap
metadata:
  name: c
data: {k: map}
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  podTemplate:
    volumes: [{name: of-pod, emptyDir: {}}]
  taskSpec:
    results: [{name: seen}]
    volumes: [{name: c, configMap: {name: c}}, {name: bare}]
    steps:
      - name: write
        image: registry.lab.test/tools:multi
        env: [{name: DIR, value: deep}]
        volumeMounts:
          - {name: c, mountPath: /m/inner}
          - {name: of-pod, mountPath: /m, subPathExpr: $(DIR)/er}
          - {name: c, mountPath: /etc/group, subPath: k}
          - {name: c, mountPath: /absent, subPath: none}
          - {name: bare, mountPath: /workspace}
        script: cat /m/inner/k /etc/group >/m/file; test -d /absent; touch /workspace/hidden
      - name: read
        image: registry.lab.test/tools:multi
        volumeMounts: [{name: of-pod, mountPath: /m}]
        script: echo $(find /m /workspace | sort) $(cat /m/deep/er/file) >$(results.seen.path)
