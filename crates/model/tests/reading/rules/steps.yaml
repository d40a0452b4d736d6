apiVersion: tekton.dev/v1
kind: TaskList
items:
- metadata: &name {name: a}
  spec:
    steps:
    - {name: twin, image: a}
    - {name: twin, image: a} # error: step name `twin` appears more than once
    - {name: Build, image: a} # error: invalid step name `Build`
    - script: a # error: missing field `image`
    - image: a
      command: [a]
      script: a # error: `script` cannot be used with `command`
      params: [{name: a, value: b}] # error: without `ref`
      timeout: -1s # error: -1s is negative
      onError: ignore # error: `ignore` | stopAndFail
      results: [{name: a_}] # error: invalid result name
      volumeMounts:
      - {name: a, mountPath: /x/../tekton/steps} # error: under /tekton/
      - {name: tekton-internal-a, mountPath: /a} # error: `tekton-internal-`
      - {name: a, mountPath: /tekton/home/a}
    sidecars:
    - {name: tekton-log-results, image: a} # error: reserved
    - name: a # error: missing field `image`
    - {image: a, script: a, command: [a]} # error: `script` cannot be used with `command`
- metadata: *name
  spec:
    stepTemplate:
      image: a
      command: [a]
      volumeMounts: [{name: a, mountPath: /tekton/a}] # error: under /tekton/
    steps:
    - name: inherits
    - script: a # error: `command` of `stepTemplate`
    - ref: {name: a}
- metadata: *name
  spec:
    steps:
    - ref: {name: a}
      image: a # error: `image` cannot be used with `ref`
      command: [a] # error: `command` cannot
      args: [a] # error: `args` cannot
      script: a # error: `script` cannot
      workingDir: a # error: `workingDir` cannot
      env: [{name: a}] # error: `env` cannot
      volumeMounts: [{name: a, mountPath: /a}] # error: `volumeMounts` cannot
      results: [{name: a}] # error: `results` cannot
    - ref: {} # error: missing field `name`
    - ref: {name: a b} # error: invalid name `a b`
    - ref: {name: "https://example.com/a"} # error: missing field `resolver`
    - ref: {params: [{name: a, value: b}]} # error: missing field `resolver`
    - ref: {name: a, resolver: git} # error: must be a URL
    - ref: {name: a, params: [{name: a, value: b}]} # error: `name` and `params`
    - ref:
        resolver: git
        params:
        - {name: url, value: a}
        - {name: URL, value: b} # error: `URL` appears more than once | any letter case
    - ref: {name: "https://example.com/a", resolver: git}
