apiVersion: tekton.dev/v1
kind: Pipeline
metadata: {name: a}
spec:
  params:
  - name: word
  - {name: list, type: array}
  - {name: repo, properties: {url: {}}}
  - {name: bare, type: object} # error: missing field `properties`
  tasks:
  - {name: build, taskRef: &ref {name: a}}
  - {name: nested, pipelineRef: *ref}
  - name: wide
    matrix:
      params:
      - {name: a, value: ["$(params.list[*])", $(params.nope)]} # error: no param `nope`
      - {name: b, value: "$(params.lsit[*])"} # warning: did you mean `list`?
      include:
      - params: [{name: c, value: $(params.list)}] # error: is of type array
    taskSpec:
      results: [{name: one}, {name: many, type: array}]
      steps:
      - image: $(params.word)
        script: $(params.phantom) # error: no param `phantom`
  - name: uses
    taskRef: *ref
    when:
    - {input: $(params.word), operator: in, values: ["$(params.list[*])"]}
    - {input: $(params.list), operator: in, values: [a]} # error: is of type array
    - {input: a, operator: in, values: [$(params.list)]} # error: not isolated with `[*]`
    - {input: $(whoami), operator: in, values: [$(tt.params.user)]}
    - cel: "'$(tasks.status)' == 'a'" # error: execution status
    params:
    - {name: a, value: "$(params.list[*])"}
    - {name: b, value: "$(params.repo[*])"}
    - {name: c, value: {k: $(params.repo.url), l: "$(params.list[1])"}}
    - {name: d, value: "$(tasks.wide.results.one[*])"}
    - {name: e, value: $(params.wrod)} # error: did you mean `word`?
    - {name: f, value: $(params.list)} # error: not isolated
    - {name: g, value: $(params.repo)} # error: is of type object
    - {name: h, value: $(params.repo.uri)} # error: did you mean `url`?
    - {name: i, value: $(shell.word)} # error: invalid variable reference `$(shell.word)` | ${VAR}
    - {name: shell, value: $(date) $(HOME)}
    - {name: triggers, value: $(tt.params.rev)}
    - {name: slip, value: $(tt.parms.rev)} # error: `tt` is no prefix
    - {name: for-the-task, value: $(credentials.path) $(step.results.a.path) $(results.a.path)}
    - {name: bare, value: $(workspaces.out)} # warning: write `$(workspaces.out.path)`
    - {name: j, value: $(param.word)} # error: did you mean `params`?
    - {name: k, value: $(tasks.biuld.results.a)} # error: did you mean `build`?
    - {name: l, value: $(tasks.nested.results.a)} # error: runs a pipeline
    - {name: m, value: $(tasks.wide.results.one)} # error: matrixed | one[*]
    - {name: o, value: "$(tasks.wide.results.many[*])"} # error: has type array
    - {name: p, value: $(tasks.build.reason)} # error: execution status
    - {name: q, value: $(tasks.build.results.status) $(tasks.build.status)} # warning: status
    - {name: r, value: $(context.pipeline.uid)} # warning: no context variable `uid`
  - name: last
    taskRef: *ref
    params:
    - {name: a, value: $(context.pipelineRun.uid) $(context.pipelineTask.retries)}
    - {name: b, value: $(context.pipelineRun.nmae)} # error: did you mean `name`?
  finally:
  - name: report
    taskRef: *ref
    params:
    - {name: a, value: $(tasks.status) $(tasks.build.status) $(tasks.build.reason)}
    - {name: b, value: $(tasks.phantom.status)} # error: `phantom`, which is not defined
    - {name: c, value: $(tasks.reason)} # error: names no task
    - {name: d, value: $(tasks.phantom.results.a)} # error: `phantom`, which is not defined
    - {name: e, value: $(tasks.clean.results.a)} # error: the final task `clean`
  - name: clean
    taskSpec:
      steps: [{image: $(tasks.phantom.results.a)}] # warning: not defined
  results:
  - {name: a, value: $(tasks.build.results.a)-$(finally.clean.results.a)}
  - {name: b, value: "$(tasks.build.results['a.b'])"}
  - {name: c, value: {k: v$(tasks.build.results.a), l: text}}
  - {name: d, value: text} # error: no task result expression
  - {name: e, value: $(params.word)} # error: no task result expression
  - {name: f, value: v$(tasks.build.results.a)} # error: must start with a task result
  - {name: g, value: $(tasks.biuld.results.a)} # error: nonexistent task | did you mean `build`?
  - {name: h, value: $(finally.build.results.a)} # error: `finally` has no `build`
  - {name: i, value: [$(tasks.phantom.results.a)]} # warning: nonexistent task
