# A small pipeline that shows parallel tasks, results, a workspace, a retry and finally.
# `tekrun.local/host` is this machine's own programs, so it needs no registry.
apiVersion: tekton.dev/v1
kind: Pipeline
metadata:
  name: tour
spec:
  params:
    - name: text
      description: What to count
      default: tekrun runs Tekton pipelines on a laptop
  workspaces:
    - name: files
  results:
    - name: summary
      value: $(tasks.report.results.summary)
  tasks:
    - name: write
      taskSpec:
        steps:
          - name: write
            image: tekrun.local/host
            env:
              - name: TEXT
                value: $(params.text)
            script: echo "$TEXT" | tee $(workspaces.files.path)/text

    # These two wait for `write` only, so they run at the same time.
    - name: words
      runAfter: [write]
      taskRef: {name: count}
      params: [{name: flag, value: -w}]
      workspaces: [{name: files}]
    - name: bytes
      runAfter: [write]
      taskRef: {name: count}
      params: [{name: flag, value: -c}]
      workspaces: [{name: files}]

    # Using a task's result is enough to wait for it.
    - name: report
      retries: 1
      taskSpec:
        results:
          - name: summary
        steps:
          - name: send
            image: tekrun.local/host
            script: |
              if [ $(context.task.retry-count) = 0 ]; then
                echo "the first try fails, on purpose"
                exit 1
              fi
              printf '%s words in %s bytes' $(tasks.words.results.count) $(tasks.bytes.results.count) \
                | tee $(results.summary.path)
  finally:
    - name: notify
      params:
        - name: status
          value: $(tasks.status)
      taskSpec:
        params:
          - name: status
        steps:
          - name: say
            image: tekrun.local/host
            script: echo "the tasks ended as $(params.status)"
---
apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: count
spec:
  params:
    - name: flag
      description: What `wc` is to count
  workspaces:
    - name: files
  results:
    - name: count
  steps:
    - name: count
      image: tekrun.local/host
      script: |
        count=$(wc $(params.flag) <$(workspaces.files.path)/text)
        echo "counted $count"
        printf %s "$count" >$(results.count.path)
