apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  timeout: 40s
  taskSpec:
    params: [{name: file, default: /tmp/up}]
    sidecars:
      - name: side
        image: registry.lab.test/tools:multi
        env: [{name: FILE, value: $(params.file)}]
        command: [sh, -c, "touch $(FILE); exec sleep 600"]
        readinessProbe: {exec: {command: [test, -e, $(FILE)]}, periodSeconds: 1}
    steps: [{name: pass, image: registry.lab.test/tools:multi, command: ["true"]}]
