apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: echo
spec:
  params: [{name: text}]
  results: [{name: text}]
  steps:
    - name: echo
      image: registry.lab.test/tools:multi
      command: [sh, -c, 'printf %s "$1" >$(results.text.path)', sh, "$(params.text)"]
---
apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: join
spec:
  params: [{name: items, type: array}]
  results: [{name: text}]
  steps:
    - name: join
      image: registry.lab.test/tools:multi
      args: ["$(params.items[*])"]
      script: printf '<%s>' "$@" >$(results.text.path)
---
apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: pass
spec:
  steps: [{name: pass, image: registry.lab.test/tools:multi, command: ["true"]}]
---
apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: exit
spec:
  params: [{name: code}]
  results: [{name: text}]
  steps: [{name: exit, image: registry.lab.test/tools:multi, script: "printf $(params.code) >$(results.text.path); exit $(params.code)"}]
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: stops
spec:
  pipelineSpec:
    tasks:
      - {name: fan, retries: 1, taskRef: {name: exit}, matrix: {params: [{name: code, value: ["0", "3"]}]}}
      - {name: after, runAfter: [fan], taskRef: {name: pass}}
    finally:
      - {name: last, taskRef: {name: join}, params: [{name: items, value: [$(tasks.fan.status), $(tasks.fan.reason), "$(tasks.fan.results.text[*])"]}]}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: goes-on
spec:
  pipelineSpec:
    tasks:
      - {name: fan, onError: continue, taskRef: {name: exit}, matrix: {params: [{name: code, value: ["0", "3"]}]}}
      - {name: after, taskRef: {name: join}, params: [{name: items, value: "$(tasks.fan.results.text[*])"}]}
