apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    results: [{name: seen}]
    stepTemplate:
      image: registry.lab.test/tools:multi
      workingDir: /tmp
      securityContext: {runAsUser: 1000, runAsGroup: 2000, capabilities: {drop: [ALL]}}
      command: [sh, -c]
      args: ['echo $PWD $(id -u):$(id -g) $(grep CapBnd /proc/self/status) >>$(results.seen.path); chmod 666 $(results.seen.path) || true']
    steps:
      - {name: a}
      - {name: b, securityContext: {runAsUser: 0}, workingDir: /var}
      - {name: c, securityContext: {capabilities: {add: [CHOWN]}}, args: []}
      - {name: d, securityContext: {capabilities: {drop: [CHOWN]}}}
