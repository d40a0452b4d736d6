apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  retries: 2
  workspaces:
    - {name: a, volumeClaimTemplate: {metadata: {name: mine}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}}
  taskSpec:
    results: [{name: seen}, {name: first}]
    steps:
      - name: count
        image: registry.lab.test/tools:multi
        script: |
          echo $(context.task.retry-count) $(hostname) $(echo $(workspaces.a.claim) | cut -c1-5) >>/workspace/a/log
          cp /workspace/a/log $(results.seen.path)
          test $(context.task.retry-count) = 1 || { echo x >$(results.first.path); exit 1; }
