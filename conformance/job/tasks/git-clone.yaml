# Stands in for the catalog's task of this name, with the part of its interface that the job uses.
apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: git-clone
spec:
  params:
    - name: url
    - name: gitInitImage
  workspaces:
    - name: output
    - {name: ssl-ca-directory, optional: true}
  results:
    - name: commit
  steps:
    - name: clone
      image: $(params.gitInitImage)
      workingDir: $(workspaces.output.path)
      securityContext: {runAsUser: 65532}
      env:
        - {name: URL, value: $(params.url)}
        - {name: GIT_SSL_CAINFO, value: $(workspaces.ssl-ca-directory.path)/ca-bundle.crt}
      script: |
        git config --global safe.directory "$PWD"
        git clone --depth=1 -- "$URL" .
        git log -1 --pretty=format:%H >$(results.commit.path)
