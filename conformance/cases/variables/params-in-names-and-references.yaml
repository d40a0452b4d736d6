apiVersion: v1
kind: ConfigMap
metadata:
  name: c
data: {k: map}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: run
spec:
  params: [{name: map, value: c}, {name: mode, value: continue}, {name: policy, value: IfNotPresent}, {name: tag, value: multi}]
  pipelineSpec:
    tasks:
      - name: fields
        onError: $(params.mode)
        taskSpec:
          results: [{name: seen}]
          volumes: [{name: v-$(params.map), configMap: {name: $(params.map), items: [{key: k, path: $(params.tag)}]}}]
          steps:
            - name: a
              image: registry.lab.test/tools:$(params.tag)
              imagePullPolicy: $(params.policy)
              envFrom: [{prefix: $(params.map), configMapRef: {name: $(params.map)}}]
              env: [{name: N$(params.map), value: named}]
              volumeMounts: [{name: v-$(params.map), mountPath: /$(params.map), subPath: $(params.tag)}]
              script: echo $ck $Nc $(cat /c) >$(results.seen.path); exit 1
