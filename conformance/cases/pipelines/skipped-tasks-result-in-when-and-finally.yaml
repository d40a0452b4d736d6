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
  name: pass
spec:
  steps: [{name: pass, image: registry.lab.test/tools:multi, command: ["true"]}]
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: run
spec:
  pipelineSpec:
    tasks:
      - {name: guard, taskRef: {name: echo}, params: [{name: text, value: a}], when: [{input: a, operator: in, values: [b]}]}
      - {name: in-when, taskRef: {name: pass}, when: [{input: $(tasks.guard.results.text), operator: in, values: [a]}]}
      - {name: notin-when, taskRef: {name: pass}, when: [{input: $(tasks.guard.results.text), operator: notin, values: [a]}]}
      - {name: cel-when, taskRef: {name: pass}, when: [{cel: "'$(tasks.guard.results.text)' != 'a'"}]}
      - {name: after-in, runAfter: [in-when], taskRef: {name: pass}}
      - {name: both, taskRef: {name: echo}, params: [{name: text, value: $(tasks.guard.results.text)}], when: [{input: a, operator: in, values: [b]}]}
      - {name: guarded-child, runAfter: [notin-when], taskRef: {name: pass}, when: [{input: a, operator: in, values: [b]}]}
      - {name: grandchild, runAfter: [guarded-child], taskRef: {name: pass}}
    finally:
      - {name: f-when, taskRef: {name: pass}, when: [{input: $(tasks.guard.results.text), operator: in, values: [a]}]}
      - {name: f-status, taskRef: {name: pass}, when: [{input: $(tasks.status), operator: in, values: [Succeeded]}]}
      - {name: f-cel, taskRef: {name: pass}, when: [{cel: "'$(tasks.guard.status)' == 'None' && '$(tasks.status)' == 'Completed'"}]}
