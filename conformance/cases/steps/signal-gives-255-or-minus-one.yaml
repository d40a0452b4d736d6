apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: killed
spec:
  taskSpec:
    steps:
      - {name: killed, image: registry.lab.test/tools:multi, script: kill -KILL $$}
      - {name: never, image: registry.lab.test/tools:multi, command: ["true"]}
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: tolerated
spec:
  taskSpec:
    results: [{name: code}]
    steps:
      - {name: killed, onError: continue, image: registry.lab.test/tools:multi, script: kill -TERM $$}
      - {name: child-killed, onError: continue, image: registry.lab.test/tools:multi, script: "sh -c 'kill -TERM $$'; exit $?"}
      - name: read
        image: registry.lab.test/tools:multi
        script: cat $(steps.step-killed.exitCode.path) >$(results.code.path)
