apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  workspaces: [{name: w, emptyDir: {}}]
  taskSpec:
    workspaces: [{name: w}]
    results: [{name: seen}]
    volumes: [{name: a, emptyDir: {}}, {name: b, emptyDir: {}}]
    stepTemplate:
      image: registry.lab.test/tools:multi
      args: [template]
      volumeMounts: [{name: a, mountPath: /m, readOnly: true, subPath: sub}]
    steps:
      - name: other-volume
        args: []
        volumeMounts: [{name: b, mountPath: /m}, {name: b, mountPath: /whole}]
        script: echo "$*" $(touch /m/x || echo read-only) $(ls /whole) >>$(results.seen.path)
      - name: writable
        volumeMounts: [{name: a, mountPath: /m, readOnly: false}]
        script: echo "$*" $(touch /m/x || echo read-only) >>$(results.seen.path)
