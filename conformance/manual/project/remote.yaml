apiVersion: tekton.dev/v1
kind: Pipeline
metadata: {name: remote}
spec:
  tasks:
    - name: lint
      taskRef: {resolver: hub, params: [{name: name, value: lint}, {name: version, value: "1.0"}]}
