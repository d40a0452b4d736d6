apiVersion: tekton.dev/v1
kind: PipelineRunList
items:
- metadata: &name {name: a}
  spec: {} # error: none of `pipelineRef`, `pipelineSpec`
- metadata: *name
  spec:
    pipelineRef: &ref {name: a}
    params:
    - {name: a, value: $(tasks.a.results.b)} # error: cannot use the result
    - {name: A, value: a} # error: appears more than once
    workspaces:
    - {name: a, emptyDir: {}}
    - {name: a, emptyDir: {}} # error: appears more than once
    - name: b # error: none of `emptyDir`
    timeouts:
      tasks: 2h # error: 2h0m0s is longer than the pipeline's timeout, 1h0m0s
      finally: 0s # error: (no timeout)
    taskRunSpecs:
    - timeout: 3h # error: longer than `timeouts.tasks`
    - timeout: -1s # error: negative
    - stepSpecs: [{}] # error: missing field `name`
- metadata: *name
  spec:
    pipelineRef: *ref
    timeouts: {pipeline: 10m, tasks: 8m, finally: 3m} # error: add up to more
- metadata: *name
  spec:
    pipelineRef: *ref
    timeouts: {pipeline: -1s} # error: negative
- metadata: *name
  spec:
    pipelineRef: *ref
    taskRunSpecs: [{timeout: 61m}] # error: longer than `timeouts.pipeline`
- metadata: *name
  spec:
    pipelineRef: *ref
    timeouts: {pipeline: "0", tasks: 100h}
- metadata: *name
  spec:
    params:
    - {name: word, value: a}
    - {name: list, value: [a]}
    pipelineSpec:
      params: [{name: 1st}] # error: invalid param name
      tasks:
      - name: first
        workspaces: [{name: propagated}]
        params:
        - {name: shared, value: ["$(params.list[*])"]}
        - {name: other, value: $(params.phantom)} # error: no param `phantom`
        taskSpec:
          steps:
          - image: $(params.word)
            args: ["$(params.shared[*])"]
            script: |
              echo $(params.list) # error: is of type array
              echo $(params.wrod) # error: did you mean `word`?
      - name: second
        taskSpec:
          params: [{name: shared, default: a}]
          steps: [{image: $(params.shared)}]
      - name: nested
        pipelineSpec:
          params: [{name: untyped}]
          tasks: [{name: a, taskRef: *ref}]
