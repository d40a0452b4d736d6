apiVersion: tekton.dev/v1
kind: Taskrun # error: unknown kind `Taskrun` | did you mean `TaskRun`?
---
apiVersion: tekton.dev/v1
kind: Workflow # error: unknown kind | expected one of Task, Pipeline
---
apiVersion: tekton.dev/v1beta1
kind: ClusterTask # error: no longer has | make it a Task
---
apiVersion: tekton.dev/v2 # error: no Task in apiVersion `tekton.dev/v2` | use `tekton.dev/v1`
kind: Task
---
apiVersion: tekon.dev/v1 # error: no Pipeline in apiVersion
kind: Pipeline
---
apiVersion: v1 # error: no TaskRun in apiVersion
kind: TaskRun
---
apiVersion: tekton.dev/v1alpha1 # error: no Task in apiVersion
kind: Task
---
apiVersion: tekton.dev/v1 # error: no StepAction | use `tekton.dev/v1beta1`
kind: StepAction
---
apiVersion: tekton.dev/v1 # error: has no `kind`
metadata: {name: a}
---
kind: Task
apiversion: tekton.dev/v1 # error: has no `apiVersion` | `apiversion`
---
apiVersion: v1
kind: Configmap # error: did you mean `ConfigMap`?
---
apiVersion: v1beta1 # error: no Secret in apiVersion | use `v1`
kind: Secret
---
apiVersion: v1
kind: List
items: {a: b} # error: `items` must be a list
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: a}}
---
{apiVersion: example.com/v1, kind: Pipeline, stages: []}
---
{apiVersion: tekton.dev/v1beta1, kind: CustomRun}
---
{apiVersion: v2, name: a-helm-chart}
