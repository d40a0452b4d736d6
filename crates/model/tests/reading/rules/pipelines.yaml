apiVersion: tekton.dev/v1
kind: PipelineList
items:
- metadata: &name {name: a}
  spec: {} # error: the pipeline is empty
- metadata: *name
  spec:
    finally: [{name: a, taskRef: &ref {name: a}}] # error: `tasks` is empty
- metadata: *name
  spec:
    params:
    - name: twin
    - name: twin # error: appears more than once
    - {name: a, type: string, default: [a]} # error: default has type array
    - {name: b, enum: [a], default: c} # error: not in its enum
    workspaces:
    - name: source
    - name: source # error: workspace name `source`
    - description: a # error: missing field `name`
    tasks:
    - {name: Build, taskRef: *ref} # error: invalid pipeline task name `Build`
    - name: nothing # error: none of `taskRef`, `taskSpec`, `pipelineRef`, `pipelineSpec`
    - name: both
      taskRef: *ref
      pipelineRef: *ref # error: `taskRef` and `pipelineRef` cannot be set together
    - name: build
      taskRef: *ref
      onError: ignore # error: `ignore`
      when: [{}] # error: is empty
      runAfter:
      - boht # error: `boht`, which is not defined | did you mean `both`?
      - last # error: the final task `last`
      params:
      - {name: a, value: a}
      - {name: a, value: b} # error: appears more than once
      workspaces:
      - name: source
      - {name: source, workspace: source} # error: appears more than once
      - {name: a, workspace: sorce} # error: did you mean `source`?
      - name: cache # error: undefined workspace `cache`
    - {name: retried, taskRef: *ref, onError: continue, retries: 1} # error: with `retries`
    - {name: embedded, taskSpec: {}} # error: missing field `steps`
    - {name: nested, pipelineSpec: {}} # error: the pipeline is empty
    - {name: unnamed, pipelineRef: {}} # error: missing field `name`
    - {name: custom, taskRef: {apiVersion: example.com/v1, kind: Wait}}
    - {name: c1, taskSpec: {apiVersion: example.com/v1, kind: Wait, spec: {for: 1}}}
    - {name: c2, taskRef: {kind: Wait}} # error: needs `apiVersion`
    - {name: c3, taskRef: {name: a, kind: ClusterTask}} # error: no longer has ClusterTasks
    - {name: c4, taskRef: {apiVersion: v1, kind: Wait}} # error: invalid apiVersion `v1`
    - {name: c5, taskSpec: {apiVersion: example.com/v1}} # error: missing field `kind`
    - {name: c6, taskSpec: {kind: Task, steps: [{image: a}]}} # error: `kind` cannot be used
    - {name: c7, taskSpec: {spec: {}, steps: [{image: a}]}} # warning: `spec` is ignored
    finally:
    - {name: build, taskRef: *ref} # error: task name `build` appears more than once
    - name: last
      taskRef: *ref
      runAfter: [build] # error: cannot have `runAfter`
- metadata: *name
  spec:
    tasks:
    - {name: a, taskRef: *ref, runAfter: [a]} # error: cycle: `a` waits for `a`
- metadata: *name
  spec:
    tasks:
    - {name: outside, taskRef: *ref, runAfter: [a]}
    - {name: a, taskRef: *ref, runAfter: [b]} # error: cycle: `a` waits for `b` waits for `a`
    - {name: b, taskSpec: {steps: [{image: $(tasks.a.results.image)}]}}
- metadata: *name
  spec:
    tasks:
    - name: wide
      taskRef: *ref
      params: [{name: a, value: a}] # error: `a` is in both `matrix` and `params`
      matrix: # error: 343 combinations | 256
        params:
        - {name: a, value: &seven [a, b, c, d, e, f, g]}
        - {name: b, value: *seven}
        - {name: b, value: *seven} # error: appears more than once
        include:
        - params:
          - {name: c, value: a}
          - {name: c, value: b} # error: appears more than once
