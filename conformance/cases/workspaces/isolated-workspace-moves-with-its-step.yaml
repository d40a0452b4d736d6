apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  workspaces: [{name: a, emptyDir: {}}, {name: b, emptyDir: {}}, {name: c, emptyDir: {}}]
  taskSpec:
    workspaces: [{name: a}, {name: b, mountPath: /bee, readOnly: true}, {name: c}, {name: d, optional: true}]
    results: [{name: seen}]
    stepTemplate:
      image: registry.lab.test/tools:multi
      env: [{name: FROM_TEMPLATE, value: $(workspaces.a.path)}]
    steps:
      - name: moved
        workspaces: [{name: a, mountPath: /moved}]
        script: echo $(workspaces.a.path) $FROM_TEMPLATE $(workspaces.b.path) $(ls -d /moved /bee /workspace/* 2>/dev/null) >>$(results.seen.path)
      - name: listed
        workspaces: [{name: a, mountPath: ""}, {name: b, mountPath: /b2}, {name: d, mountPath: /d}]
        script: echo $(workspaces.a.path) $(workspaces.d.path) $(ls -d /b2 /bee /d /workspace/* 2>/dev/null) $(touch /b2/x 2>/dev/null || echo ro) >>$(results.seen.path)
      - name: none
        script: echo $(workspaces.a.path) $(workspaces.c.volume) '$(workspaces.c.claim) $(workspaces.d.claim) $(workspaces.d.volume)' $(ls -d /bee /workspace/* 2>/dev/null) >>$(results.seen.path)
