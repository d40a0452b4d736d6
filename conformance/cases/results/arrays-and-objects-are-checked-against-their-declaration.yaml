apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: extra-key-and-null
spec:
  taskSpec:
    results: [{name: list, type: array}, {name: map, properties: {k: {type: string}}}, {name: none, type: array}]
    steps:
      - name: write
        image: registry.lab.test/tools:multi
        script: |
          echo '["a", null]' >$(results.list.path)
          echo '{"k": "v", "more": "m"}' >$(results.map.path)
          echo '[]' >$(results.none.path)
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: missing-key
spec:
  taskSpec:
    results: [{name: map, properties: {k: {type: string}}}, {name: text}]
    steps: [{name: write, image: registry.lab.test/tools:multi, script: "echo '{\"other\": \"v\"}' >$(results.map.path); echo t >$(results.text.path)"}]
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: numbers-and-failure
spec:
  taskSpec:
    results: [{name: list, type: array}]
    steps: [{name: write, image: registry.lab.test/tools:multi, script: "echo '[1]' >$(results.list.path); exit 3"}]
