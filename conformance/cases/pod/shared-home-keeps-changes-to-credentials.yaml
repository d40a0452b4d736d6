apiVersion: v1
kind: Secret
metadata:
  name: git
  annotations: {tekton.dev/git-0: "https://b.example.test", tekton.dev/git-1: "http://a.example.test:8080/org", tekton.dev/docker-0: b.example.test}
type: kubernetes.io/basic-auth
stringData: {username: "a b", password: "line\n"}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: default-2
secrets: [{name: git}]
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: run
spec:
  serviceAccountName: default-2
  taskSpec:
    results: [{name: config}, {name: logins}, {name: docker}, {name: kept}]
    stepTemplate: {image: registry.lab.test/tools:multi, env: [{name: HOME, value: /tekton/home}]}
    steps:
      - name: look
        script: |
          base64 -w0 ~/.gitconfig >$(results.config.path)
          base64 -w0 ~/.git-credentials >$(results.logins.path)
          base64 -w0 ~/.docker/config.json >$(results.docker.path)
          echo '# added' >>~/.gitconfig
      - {name: again, script: "grep -c added ~/.gitconfig >$(results.kept.path) || true"}
