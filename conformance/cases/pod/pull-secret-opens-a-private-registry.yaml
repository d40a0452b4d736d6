apiVersion: v1
kind: Secret
metadata:
  name: login
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths": {"private.lab.test": {"username": "lab", "password": "lab-password"}}}'
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: puller
imagePullSecrets: [{name: login}]
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: of-account
spec:
  serviceAccountName: puller
  taskSpec:
    steps: [{name: own-command, image: private.lab.test/team/app}]
---
apiVersion: tekton.dev/v1
kind: TaskRun
metadata:
  name: of-template
spec:
  podTemplate: {imagePullSecrets: [{name: login}]}
  taskSpec:
    steps: [{name: own-command, image: private.lab.test/team/app}]
