# message: WorkingDir
apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: pass
spec:
  steps: [{name: pass, image: registry.lab.test/tools:multi, command: ["true"], WorkingDir: /tmp}]
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskRef: {name: pass}
