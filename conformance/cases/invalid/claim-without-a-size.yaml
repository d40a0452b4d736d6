# message: storage
apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: pass
spec:
  workspaces: [{name: s}]
  steps: [{name: pass, image: registry.lab.test/tools:multi, command: ["true"]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: s
spec: {accessModes: [ReadWriteOnce]}
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskRef: {name: pass}
  workspaces: [{name: s, persistentVolumeClaim: {claimName: s}}]
