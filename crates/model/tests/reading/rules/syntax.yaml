a:
	b: 1 # error: a tab is used | spaces
---
a:
  - x
 	- y: [ # error: a tab is used
---
a: 1
a: 2 # warning: duplicate key `a` | line 8
---
a: b: c # error: invalid YAML | quote a value
---
base: &base {x: 1}
late:
  x: 9 # warning: `x` is replaced | put `<<` first
  <<: *base
early:
  <<: *base
  x: 9
---
a: *base # error: invalid YAML | same document
---
a: &loop [*loop] # error: inside its own anchor
---
<<: 1 # error: `<<` takes a mapping
---
~: a # error: a key must be a string
---
a: {{ .Values.x }} # error: a key must be a string | template
---
a: .inf # error: infinity | quotes
---
a: !!int many # error: `!!int`
---
a: !!binary "?" # error: `!!binary`
---
a: "\d" # error: invalid YAML | backslash
---
a: [$(params.x[*])] # error: invalid YAML | quote a value
---
a: @b # error: no value can start | quotes
