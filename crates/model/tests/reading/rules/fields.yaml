apiVersion: tekton.dev/v1
kind: TaskRunList
items:
- &run
  metadata: {name: a}
  spec: {taskRef: {name: a}, status: "", timeout: null}
- <<: *run
  spec:
    taskSpec:
      steps: [{Image: a}] # warning: letter case | write `image`
    serviceaccountname: a # error: letter case | write `serviceAccountName`
    params:
    - {name: a, value: null} # error: it has no `value`
- <<: *run
  sepc: {} # error: unknown field `sepc` | did you mean `spec`?
  spec:
    retries: "3" # error: `retries` must be a whole number | the string `3` | without quotes
    timeout: 60 # error: a duration with its unit | the number `60`
    status: Cancelled # error: invalid value `Cancelled` | TaskRunCancelled
    params:
    - name: bare # error: no `value`
    - {name: a, valeu: b} # error: did you mean `value`?
    taskSpec:
      params: [{name: a, type: str}] # error: invalid value `str` for `type` | string, array
      volumes: {name: a} # error: `volumes` must be a list, not a mapping
      stepTemplate: [a] # error: must be a mapping, not a list
      workspaces: [{name: a, optional: maybe}] # error: `true` or `false`
      steps:
      - imgae: a # error: did you mean `image`?
        zzz: a # error: unknown field `zzz` in `steps` | expected one of name
        timeout: 1d # error: `1d` is not a duration
        args:
        - 1.10 # error: an item of `args` must be a string, not the number `1.10` | in quotes
        - echo a: b # error: not a mapping | quote text
        env:
        - {name: A, value: no} # error: a boolean | in quotes
        - name: B
          valueFrom: {secretRef: {}} # error: did you mean `secretKeyRef`?
        securityContext:
          runAsUser: $(params.uid) # error: a whole number | only in fields that are strings
        computeResources:
          limits: {cpu: 0.5, memory: 1GB} # error: `memory` must be a quantity
          requests: {cpu: 1e3, memory: "1.5Gi", a: 5m, b: "2e-3"}
        workingDir: /a
        workingdir: /b # error: duplicate field
- <<: *run
  spec:
    taskRef:
      name: a
      kind: task # warning: letter case | write `Task`
    podTemplate: {securityContext: {runasuser: 1}} # warning: letter case | write `runAsUser`
    params:
    - {name: a, value: 1.10} # warning: the string `1.1` | quotes
    - {name: b, value: [80, 443]} # warning: the string `[80,443]` | each value in quotes
    - {name: c, value: 7}
    - {name: d, value: true}
