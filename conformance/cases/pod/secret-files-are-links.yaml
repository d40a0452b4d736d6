apiVersion: v1
kind: Secret
metadata:
  name: login
stringData: {user: alice}
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  workspaces: [{name: login, secret: {secretName: login, items: [{key: user, path: user}, {key: user, path: deep/user}]}}]
  taskSpec:
    workspaces: [{name: login}]
    results: [{name: links}, {name: copied}]
    steps:
      - name: look
        image: registry.lab.test/tools:multi
        workingDir: $(workspaces.login.path)
        script: |
          for name in *; do readlink $name; done >$(results.links.path)
          cp -RL . /tmp/copy
          cat /tmp/copy/user /tmp/copy/..data/deep/user >$(results.copied.path)
