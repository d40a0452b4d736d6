apiVersion: tekton.dev/v1beta1
kind: StepAction
metadata:
  name: act
spec:
  params:
    - {name: word, default: default}
    - {name: derived, default: "$(params.word)-derived"}
    - {name: list, type: array, default: [a]}
    - {name: map, properties: {k: {type: string}, l: {type: string}}, default: {k: dk, l: dl}}
    - {name: volume, default: v}
  results: [{name: out}]
  image: registry.lab.test/tools:multi
  env: [{name: OWN, value: $(params.derived)}]
  volumeMounts: [{name: $(params.volume), mountPath: /v}]
  args: ["$(params.list[*])", $(params.map.k), $(params.map.l), $(context.taskRun.name), $(workspaces.w.path)]
  script: echo $PWD $OWN $TEMPLATE "$@" >$(step.results.out.path)
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  params: [{name: word, value: of-task}, {name: items, value: [x, z]}]
  workspaces: [{name: w, emptyDir: {}}]
  taskSpec:
    volumes: [{name: v, emptyDir: {}}]
    stepTemplate: {workingDir: /tmp, env: [{name: TEMPLATE, value: template}, {name: OWN, value: template}]}
    steps:
      - {name: defaults, ref: {name: act}}
      - name: given
        ref: {name: act}
        params: [{name: word, value: "$(params.word)!"}, {name: list, value: ["$(params.items[*])", more]}, {name: map, value: {k: given}}]
      - name: chained
        ref: {name: act}
        params: [{name: word, value: $(steps.defaults.results.out)}, {name: list, value: "$(params.items[*])"}]
      - {name: guarded, ref: {name: act}, when: [{input: $(params.word), operator: in, values: [other]}]}
