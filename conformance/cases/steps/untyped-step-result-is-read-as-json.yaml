apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: kept-in-the-step
spec:
  taskSpec:
    results: [{name: seen}]
    steps:
      - name: make
        image: registry.lab.test/tools:multi
        results: [{name: list}, {name: quoted}, {name: number}, {name: map}, {name: typed, type: string}, {name: nothing}]
        script: |
          echo '["a"]' >$(step.results.list.path)
          echo '"a"' >$(step.results.quoted.path)
          echo 1.50 >$(step.results.number.path)
          echo '{"a": "b"}' >$(step.results.map.path)
          echo '["a"]' >$(step.results.typed.path)
          printf null >$(step.results.nothing.path)
      - name: use
        image: registry.lab.test/tools:multi
        args: [$(steps.make.results.quoted), $(steps.make.results.number)]
        script: printf '<%s>' "$@" >$(results.seen.path)
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: lifted-as-a-string
spec:
  taskSpec:
    results: [{name: text, value: $(steps.make.results.list)}]
    steps:
      - name: make
        image: registry.lab.test/tools:multi
        results: [{name: list}]
        script: echo '["a"]' >$(step.results.list.path)
