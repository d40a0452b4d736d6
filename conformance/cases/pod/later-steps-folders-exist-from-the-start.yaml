apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  workspaces: [{name: src, emptyDir: {}}]
  taskSpec:
    workspaces: [{name: src}]
    results: [{name: seen}]
    steps:
      - {name: first, image: registry.lab.test/tools:multi, script: "find /workspace | sort | xargs >$(results.seen.path)"}
      - {name: second, image: registry.lab.test/tools:multi, workingDir: $(workspaces.src.path)/later, command: ["true"]}
      - {name: third, image: registry.lab.test/tools:multi, volumeMounts: [{name: $(workspaces.src.volume), mountPath: /m, subPath: sub}], command: ["true"]}
