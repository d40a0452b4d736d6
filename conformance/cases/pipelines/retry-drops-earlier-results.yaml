apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: run
spec:
  pipelineSpec:
    results: [{name: count, value: $(tasks.a.results.count)}]
    tasks:
      - name: a
        retries: 1
        taskSpec:
          results: [{name: first}, {name: count}]
          steps:
            - name: a
              image: registry.lab.test/tools:multi
              script: |
                printf $(context.task.retry-count) >$(results.count.path)
                test $(context.task.retry-count) = 1 || { echo x >$(results.first.path); exit 1; }
