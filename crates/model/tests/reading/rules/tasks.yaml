apiVersion: tekton.dev/v1
kind: TaskList
items:
- metadata: &name {name: a}
  spec: {} # error: missing field `steps`
- metadata: *name
  spec:
    steps: &steps [{image: a}]
    params:
    - name: twin
    - name: twin # error: parameter name `twin` appears more than once
    - name: 1st # error: invalid param name `1st`
    - description: a # error: missing param name
    - {name: a, type: array, default: b} # error: `a` has type array | default has type string
    - {name: b, type: object} # error: missing field `properties`
    - {name: c.d, properties: {k: {}}} # error: invalid object param name `c.d`
    - name: e
      properties:
        k.l: {} # error: invalid object key name `k.l`
        m: {type: array} # error: invalid type array
    - {name: f, type: array, enum: [a]} # error: only a string has an enum
    - {name: g, enum: [a, a]} # error: enum value `a`
    - {name: h, enum: [fast], default: fsat} # error: not in its enum | did you mean `fast`?
    - {name: i.j, enum: [a], default: ""}
- metadata: *name
  spec:
    steps: *steps
    results:
    - name: -a # error: invalid result name `-a`
    - {name: b, type: object} # error: missing field `properties`
    - {name: c, properties: {k: {type: object}}} # error: invalid type object
    - {name: d, value: [a]} # error: must be a string, not an array
    - {name: e, value: text} # error: `text` names no step result
    - {name: f, value: $(steps.A.results.b)} # error: invalid step name `A`
    - {name: g, value: "$(steps.a.results.b[*])"} # error: invalid result name `b[*]`
    - {name: h.i, type: array, value: $(steps.a.results.b)}
- metadata: *name
  spec:
    volumes:
    - name: twin
    - name: twin # error: volume name `twin`
    workspaces:
    - name: source
    - name: source # error: workspace name `source`
    - {name: a, mountPath: /workspace/x/../source/} # error: mount path `/workspace/source`
    - {name: b, mountPath: /of-step} # error: already taken
    - {name: c, mountPath: /of-template} # error: already taken
    stepTemplate: {volumeMounts: [{name: twin, mountPath: /of-template}]}
    steps:
    - image: a
      volumeMounts: [{name: twin, mountPath: /of-step}]
      workspaces: [{name: sorce}] # error: undefined workspace `sorce` | did you mean `source`?
    sidecars:
    - image: a
      workspaces: [{name: phantom}] # error: undefined workspace `phantom`
