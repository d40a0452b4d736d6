apiVersion: tekton.dev/v1alpha1
kind: StepActionList
items:
- metadata: {name: a}
  spec: # error: missing field `image`
    command: [a]
    params:
    - name: word
    - name: word # error: appears more than once
    - {name: list, default: [a]}
    - {name: bare, type: object} # error: missing field `properties`
    - name: 1st # error: invalid param name
    results:
    - name: out
    - name: -a # error: invalid result name
    args:
    - $(params.list[*])
    - $(params.wrod) # error: did you mean `word`?
    env: [{name: A, value: $(params.list)}] # error: is of type array
    volumeMounts:
    - {name: $(params.word), mountPath: /a}
    - {name: cache, mountPath: /b} # error: `cache` is not a single param reference
    - {name: $(params.volume), mountPath: /c} # error: no param `volume`
    script: |
      echo # error: `script` cannot be used with `command`
      echo $(step.results.out.path)
      echo $(params.word) # error: not allowed in a script
      echo $(step.results.other.path) # error: no result `other`
      echo $(results.another.path) # error: no result `another`
