apiVersion: v1
kind: SecretList
items:
- metadata: &name {name: a}
  data: {a: "not base64"} # error: `a` in `data` is not base64 | stringData
- metadata: *name
  stringData: {a: 1234} # error: must be a string, not a number | quotes
- metadata: *name
  stringData:
    ../a: b # error: stringData: invalid key
    ..: b # error: invalid key
- metadata: *name
  type: kubernetes.io/basic-auth # error: `username` or `password`
- metadata: *name
  type: kubernetes.io/ssh-auth # error: `ssh-privatekey`
- metadata: *name
  type: kubernetes.io/tls # error: `tls.key`
  stringData: {tls.crt: a}
- metadata: *name
  type: kubernetes.io/dockercfg # error: `.dockercfg`
- metadata: *name
  type: kubernetes.io/dockerconfigjson # error: a JSON object
  stringData: {.dockerconfigjson: "{"}
- metadata: *name
  type: kubernetes.io/dockerconfigjson
  stringData: {.dockerconfigjson: "{}"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: a}
data:
  a/b: c # error: data.a/b: invalid key
  both: a
binaryData:
  both: YQ== # error: also in `data`
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: a}
secret: [] # error: did you mean `secrets`?
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: A} # error: invalid resource name
spec:
  accessModes: [] # error: no access mode
  resources: {} # error: requests no storage
