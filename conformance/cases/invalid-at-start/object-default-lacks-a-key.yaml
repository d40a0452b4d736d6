# message: revision
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    params:
      - name: source
        properties: {url: {type: string}, revision: {type: string}}
        default: {url: somewhere}
    steps: [{name: pass, image: registry.lab.test/tools:multi, command: ["true"]}]
