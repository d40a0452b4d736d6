apiVersion: tekton.dev/v1
kind: TaskList
items:
- metadata: {name: a}
  spec:
    params:
    - name: word
    - name: dotted.name
    - {name: list, type: array}
    - {name: repo, properties: {url: {}}}
    results: [{name: digest}, {name: a.b}]
    stepTemplate:
      workingDir: $(params.phantom) # error: stepTemplate.workingDir | `$(params.phantom)`
      image: $(params.overridden)
    steps:
    - image: $(params.list) # error: `$(params.list)` is of type array
      onError: $(params.policy) # error: no param `policy`
      results: [{name: own}]
      args:
      - $(params.list)
      - $(params.list[*])
      - -$(params.list[0])
      - -$(params.list[*]) # error: not isolated
      - $(params.repo[*]) # error: is of type object | $(params.repo.url)
      - $(steps.a.results.b)
      env:
      - {name: A, value: "$(params.list[*])"} # error: is of type array
      volumeMounts:
      - {name: a, mountPath: /a, subPath: $(params.path)} # error: no param `path`
      script: |
        echo $(date) $(params.word) $(params['dotted.name']) $(params["word"]) $(params.repo.url)
        echo $(context.taskRun.uid) $(context.task.retry-count) $(context.pipeline.anything)
        echo $(results.digest.path) $(results['a.b'].path) $(step.results.own.path)
        echo $(steps.a.outputs.image) $(step.artifacts.path) $(inputs.params.word)
        echo $(params.wrod) # error: non-existent variable | did you mean `word`?
        echo $(cat $(params['nested'])) # error: no param `nested`
        echo $(params.word extra) # error: no param `word extra`
        echo $(params.dotted.name) # error: `$(params['dotted.name'])`
        echo $(params.a.b.c) # error: too many dot-separated
        echo $(params.repo.uri) # error: no key `uri` | did you mean `url`?
        echo $(context.taskRun.nmae) # error: context variable | did you mean `name`?
        echo $(context.task.uid) # error: name, retry-count
        echo $(results.digets.path) # error: no result `digets` | did you mean `digest`?
        echo $(step.results.other.path) # error: no result `other`
        echo $(steps.a.results.b) # error: step result | `env`, `command` or `args`
    - image: $(steps.a.outputs.image) # error: step artifact
      imagePullPolicy: $(step.artifacts.path) # error: step artifact
      envFrom: [{secretRef: {name: $(steps.a.results.b)}}] # error: secretRef | step result
      volumeDevices: [{name: a, devicePath: $(steps.a.results.b)}] # error: devicePath
