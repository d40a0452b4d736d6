apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: pass
spec:
  steps: [{name: pass, image: registry.lab.test/tools:multi, command: ["true"]}]
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: run
spec:
  pipelineSpec:
    params: [{name: num, default: "12"}]
    tasks:
      - name: holds
        taskRef: {name: pass}
        when:
          - cel: "int('$(params.num)') > 9 && double('1.5') < 2.0 && string(1) == '1' && uint(1) == 1u"
          - cel: "'abc'.startsWith('a') && 'abc'.endsWith('c') && 'abc'.contains('b') && matches('abc', 'b+')"
          - cel: "[1, 2].exists(x, x == 2) && [1, 2].all(x, x > 0) && [1, 2].map(x, x * 2) == [2, 4] && [1, 2].filter(x, x > 1).size() == 1 && [1].exists_one(x, x == 1)"
          - cel: "has({'a': 1}.a) && {'a': 1}['a'] == 1 && 'a' in {'a': 1} && (true ? 1 : 2) == 1"
          - cel: "size('é') == 1 && size(b'é') == 2 && r'\\d' == '\\\\d' && bool('true') && type(1) == int"
          - cel: "1 / 0 == 1 || true"
          - cel: "'a' < 'b' && 7 % 4 == 3 && -7 / 2 == -3 && dyn(1) == 1.0 && null == null"
