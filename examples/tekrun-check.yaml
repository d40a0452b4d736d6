# Runs `tekrun check` on a workspace. tekrun's own image has no git, kustomize or helm, so what needs
# those is listed as unchecked; to check that too, give an image that has them and /tekrun.
apiVersion: tekton.dev/v1
kind: Task
metadata:
  name: tekrun-check
spec:
  description: Finds the workloads and systemd units that cannot start.
  params:
    - name: image
      description: The image that `tekrun install` pushed. On mixed nodes it must be a release's, or built with `--all`.
    - name: args
      description: The paths and flags.
      type: array
      default: [.]
  workspaces:
    - name: source
      readOnly: true
  volumes:
    - {name: scratch, emptyDir: {}}
  steps:
    - name: check
      image: $(params.image)
      workingDir: $(workspaces.source.path)
      command: [/tekrun, check]
      args: ["$(params.args[*])"]
      env:
        - {name: TEKRUN_HOME, value: /tmp/tekrun}
      volumeMounts:
        - {name: scratch, mountPath: /tmp}
