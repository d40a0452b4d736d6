apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  workspaces: [{name: a, emptyDir: {}}]
  taskSpec:
    params: [{name: list, default: [a, b]}, {name: dollars, default: "a$$b"}]
    workspaces: [{name: a}, {name: b, optional: true}]
    stepTemplate: {image: registry.lab.test/tools:multi, command: ["true"], env: [{name: E, value: e}]}
    steps:
      - {name: bound, when: [{input: $(workspaces.a.bound), operator: in, values: ["true"]}]}
      - {name: unbound, when: [{cel: "'$(workspaces.b.bound)' == 'true'"}]}
      - {name: context, when: [{input: $(context.taskRun.name), operator: in, values: [run]}]}
      - {name: array, when: [{input: b, operator: in, values: ["$(params.list[*])"]}]}
      - {name: env, when: [{input: $(E), operator: in, values: [e]}]}
      - {name: dollars, when: [{input: $(params.dollars), operator: in, values: [a$b]}]}
