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
      - name: holds
        taskRef: {name: pass}
        when: [{cel: "duration('1h') > duration('30m') && timestamp('2020-01-02T00:00:00Z').getFullYear() == 2020"}]
