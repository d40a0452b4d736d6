apiVersion: tekton.dev/v1
kind: TaskRunList
items:
- metadata: &name {name: a}
  spec: {} # error: none of `taskRef`, `taskSpec`
- metadata: *name
  spec:
    taskRef: {} # error: missing field `name`
    taskSpec: {steps: [{image: a}]} # error: cannot be set together
    retries: -1 # error: -1, is negative
    timeout: -1m # error: negative
    statusMessage: a # error: without `status`
    computeResources: {} # error: both for the task and | `a`
    stepSpecs:
    - {name: a, computeResources: {limits: {cpu: 1}}}
    - name: A # error: appears more than once
    sidecarSpecs: [{}] # error: which sidecar
    debug:
      breakpoints:
        onFailure: always # error: `always` | `enabled`
        beforeSteps: [a, a] # error: appears more than once
    params:
    - {name: a, value: a}
    - {name: A, value: a} # error: appears more than once
    workspaces:
    - {name: a, emptyDir: {}}
    - {name: A, emptyDir: {}} # error: appears more than once
    - {name: b, emptyDir: null} # error: none of `emptyDir` | a key with no value
    - {name: c, emptyDir: {}, secret: {secretName: a}} # error: `emptyDir` and `secret`
    - {name: d, persistentVolumeClaim: {}} # error: missing field `claimName`
    - {name: e, configMap: {}} # error: missing field `name`
    - {name: f, secret: {}} # error: missing field `secretName`
    - {name: g, projected: {sources: []}} # error: missing field `sources`
    - {name: h, csi: {}} # error: missing field `driver`
- metadata: *name
  spec:
    params:
    - {name: word, value: a}
    - {name: list, value: [a]}
    - {name: repo, value: {url: a}}
    - {name: partial, value: {url: a}}
    - {name: bare, value: {url: a}}
    - {name: 1st, value: a} # error: invalid param name
    taskSpec:
      params:
      - {name: partial, properties: {url: {}, branch: {}}}
      - name: bare # error: missing field `properties`
      steps:
      - image: a
        script: |
          echo $(params.word) $(params.list[0]) $(params.repo.url) $(params.partial.branch)
          echo $(params.list[*]) # error: is of type array
          echo $(params.repo.branch) # error: no key `branch`
          echo $(params.phantom) # error: no param `phantom`
