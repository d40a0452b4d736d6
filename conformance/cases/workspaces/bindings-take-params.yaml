apiVersion: v1
kind: Secret
metadata:
  name: s
stringData: {k: secret, other: o}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: c
data: {k: map}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: run
spec:
  params: [{name: secret, value: s}, {name: key, value: k}]
  workspaces:
    - {name: s, secret: {secretName: $(params.secret), items: [{key: $(params.key), path: in/$(params.key)}]}}
    - {name: c, configMap: {name: c}}
    - {name: p, projected: {sources: [{secret: {name: $(params.secret)}}, {configMap: {name: c, items: [{key: k, path: m}]}}]}}
  pipelineSpec:
    workspaces: [{name: s}, {name: c}, {name: p}]
    tasks:
      - name: read
        workspaces: [{name: s, subPath: in}, {name: file, workspace: c, subPath: $(params.key)}, {name: p}]
        taskSpec:
          workspaces: [{name: s}, {name: file}, {name: p}]
          results: [{name: seen}]
          steps: [{name: read, image: registry.lab.test/tools:multi, script: "cd /workspace; grep '' s/* file p/* >$(results.seen.path)"}]
