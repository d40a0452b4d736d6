apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  taskSpec:
    results: [{name: seen}]
    steps:
      - name: a
        image: registry.lab.test/tools:multi
        workingDir: /new
        securityContext: {readOnlyRootFilesystem: true}
        script: |
          for f in /tmp/x /dev/shm/x /workspace/x /tekton/home/x /etc/hosts /etc/resolv.conf /dev/x /new/x; do
            if (: >>$f) 2>/dev/null; then echo $f; fi
          done >$(results.seen.path)
      - name: b
        image: registry.lab.test/tools:multi
        script: echo 127.0.0.7 added >>/etc/hosts; test -e /dev/shm/x
      - name: c
        image: registry.lab.test/tools:multi
        script: grep added /etc/hosts >>$(results.seen.path)
