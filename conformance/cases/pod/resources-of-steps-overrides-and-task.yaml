apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: look
spec:
  results: [{name: seen}]
  stepTemplate:
    image: registry.lab.test/tools:multi
    command: [sh, -c, "echo $CPU $MEMORY $LIMIT >>$(results.seen.path)"]
    env:
      - {name: CPU, valueFrom: {resourceFieldRef: {resource: requests.cpu, divisor: 1m}}}
      - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: requests.memory, divisor: 1Mi}}}
      - {name: LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
    computeResources: {limits: {memory: 256Mi}}
  steps:
    - {name: a, computeResources: {requests: {cpu: 10m, memory: 32Mi}}}
    - {name: b}
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: own
spec:
  taskRef: {name: look}
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: step-specs
spec:
  taskRef: {name: look}
  stepSpecs: [{name: a, computeResources: {requests: {cpu: 20m}}}]
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: whole-task
spec:
  taskRef: {name: look}
  computeResources: {requests: {cpu: 50m, memory: 128Mi}, limits: {memory: 512Mi}}
