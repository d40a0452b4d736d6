apiVersion: tekton.dev/v1
kind: Task
metadata: {name: a}
spec:
  steps:
  - image: a
    when:
    - {input: "", operator: notin, values: [a]}
    - {} # error: is empty
    - {input: a, operator: "", values: [a]} # error: missing field `operator`
    - {input: a, operator: in} # error: `values` must not be empty
    - {cel: "true", input: a} # error: `cel` cannot be set together
    - cel: "'$(params.a)' == 'b' && !('$(params.a)' in ['c', 'd'])"
    - cel: "int('$(params.a)') + 1 > size('ab') || 'a'.matches('^a') ? true : false"
    - cel: "['a'].exists(x, x.startsWith('a')) && ['a'].map(x, x + 'b').size() == 1"
    - cel: "has({'a': 1}.a) && {'a': 1}['a'] == 1 && type(1) == int && [1].all(x, x > -1)"
    - cel: "timestamp('2020-01-01T00:00:00Z').getHours() == 0"
    - cel: $(params.a) == 'b' # error: invalid CEL expression | quote them
    - cel: "'a' ==" # error: invalid CEL expression
    - cel: main == 'main' # error: undeclared reference to `main`
    - cel: "['a'].all(x, true) && x" # error: undeclared reference to `x`
    - cel: "'a'.lowerAscii() == 'a'" # error: the function `lowerAscii`
    - cel: "'$(params.a)' > 3" # error: `>` has no overload for (string, int)
    - cel: "'$(params.a)' && true" # error: `&&` has no overload
    - cel: "'a' in 'abc'" # error: `in` has no overload
