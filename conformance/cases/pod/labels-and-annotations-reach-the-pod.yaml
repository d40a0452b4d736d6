apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: look
  labels: {from: task, task: t}
  annotations: {note: task, task-note: t}
spec:
  results: [{name: labels}, {name: notes}]
  volumes:
    - name: info
      downwardAPI:
        items:
          - {path: labels, fieldRef: {fieldPath: metadata.labels}}
          - {path: notes, fieldRef: {fieldPath: metadata.annotations}}
  steps:
    - name: look
      image: registry.lab.test/tools:multi
      volumeMounts: [{name: info, mountPath: /info}]
      script: |
        cat /info/labels >$(results.labels.path)
        grep note /info/notes >$(results.notes.path)
---
apiVersion: tekton.dev/v1
kind: Pipeline
metadata:
  name: line
  labels: {from: pipeline, pipeline: p}
  annotations: {note: pipeline, pipeline-note: "é\t\"x\"\n"}
spec:
  tasks: [{name: one, taskRef: {name: look}}]
  finally: [{name: two, taskRef: {name: look}}]
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: run
  labels: {run: r}
spec:
  pipelineRef: {name: line}
  taskRunSpecs: [{pipelineTaskName: two, metadata: {labels: {from: specs}, annotations: {note: specs}}}]
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: alone
  labels: {from: run}
  annotations: {note: run}
spec:
  taskRef: {name: look}
