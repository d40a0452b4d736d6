apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    results: [{name: again}, {name: removed}, {name: link}, {name: bytes}, {name: dotted.name}, {name: quoted}]
    stepTemplate: {image: registry.lab.test/tools:multi}
    steps:
      - name: first
        script: |
          cd /tekton/results
          printf one >again; printf one >removed; printf stray >undeclared
          ln -s /etc/group link
          printf 'a\377\0b\r' >bytes
          printf dot >$(results["dotted.name"].path)
          printf '"q"' >quoted
      - {name: second, script: "cd /tekton/results; printf two >again; rm removed"}
