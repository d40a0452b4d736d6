apiVersion: tekton.dev/v1
kind: TaskRunList
items:
- spec: &spec {taskRef: {name: a}} # error: missing field `name` | generateName
- spec: *spec
  metadata: {name: My_Run} # error: invalid resource name `My_Run`
- spec: *spec
  metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa} # error: 64 | 63
- spec: *spec
  metadata: {generateName: Run-} # error: invalid name prefix `Run-`
- spec: *spec
  metadata: {generateName: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa-}
- spec: *spec
  metadata:
    name: a.b
    namespace: a.b # error: invalid namespace
    labels:
      example.com/fine: ""
      a/b/c: a # error: invalid label key
      branch: feature/x # error: invalid label value `feature/x`
    annotations:
      Example.com/Fine: any text
      no spaces: a # error: invalid annotation key
      chains.tekton.dev/signed: "true" # warning: Chains
    finalizers: [-a] # error: invalid finalizer
    ownerReferences:
    - {apiVersion: v1, kind: Pod, name: a} # error: missing field `uid`
