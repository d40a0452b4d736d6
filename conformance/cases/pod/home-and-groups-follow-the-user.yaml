apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    results: [{name: seen}]
    stepTemplate:
      image: registry.lab.test/tools:multi
      command: [sh, -c, 'echo "$HOME $PWD $(id)" >>$(results.seen.path); chmod 666 $(results.seen.path) || true']
    steps:
      - {name: root}
      - {name: unknown, securityContext: {runAsUser: 1234}}
      - {name: known, securityContext: {runAsUser: 65534}}
      - {name: group, securityContext: {runAsUser: 65534, runAsGroup: 77}}
      - {name: named, image: registry.lab.test/tools:named-user}
      - {name: named-as-root, image: registry.lab.test/tools:named-user, securityContext: {runAsUser: 0}}
      - {name: empty-home, env: [{name: HOME, value: ""}]}
      - {name: own-home, env: [{name: HOME, value: /tekton/home}]}
