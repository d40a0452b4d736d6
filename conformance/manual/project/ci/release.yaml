# `build` fails until the workspace has the file `mended`.
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata: {name: release}
spec:
  workspaces: [{name: source, emptyDir: {}}]
  pipelineSpec:
    workspaces: [{name: source}]
    tasks:
      - name: build
        taskSpec:
          steps:
            - {name: prepare, image: tekrun.local/host, script: echo prepared}
            - {name: fetch, image: tekrun.local/host, script: test -e $(workspaces.source.path)/mended}
      - name: test
        matrix: {params: [{name: os, value: [linux, plan9]}]}
        taskSpec:
          params: [{name: os}]
          steps: [{name: test, image: tekrun.local/host, script: echo tested}]
