apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    results: [{name: seen}, {name: lifted, value: $(steps.never.results.r)}]
    stepTemplate: {image: registry.lab.test/tools:multi}
    steps:
      - {name: never, results: [{name: r}], when: [{cel: "false"}], command: ["true"]}
      - {name: guarded, when: [{input: $(steps.never.results.r), operator: in, values: [""]}], command: ["true"]}
      - {name: use, args: [$(steps.never.results.r)], script: 'printf %s "$1" >$(results.seen.path)'}
