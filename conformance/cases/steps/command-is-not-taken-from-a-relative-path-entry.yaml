apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    stepTemplate: {image: registry.lab.test/tools:multi, workingDir: /workspace}
    steps:
      - {name: make, script: "printf '#!/bin/sh\\nexit 0' >tool; chmod +x tool"}
      - {name: relative, command: [./tool]}
      - {name: own-path, command: [tool], env: [{name: PATH, value: /workspace}]}
      - {name: dot-path, command: [tool], env: [{name: PATH, value: .}]}
