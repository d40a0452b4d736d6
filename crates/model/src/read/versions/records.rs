//! How `v1beta1` differs from `v1`.

use crate::Kind;

/// A type that differs between the versions, or holds one that does.
pub(crate) struct Record {
    /// The name of the Rust type.
    pub(crate) name: &'static str,
    /// `v1beta1`'s name for a field, and `v1`'s, which may be one level further down.
    pub(crate) renamed: &'static [(&'static str, &'static str)],
    /// Fields that `v1beta1` takes and never passes to the pod.
    pub(crate) ignored: &'static [&'static str],
    /// A field that `v1beta1` still knows but refuses.
    pub(crate) removed: Option<&'static Removed>,
    /// Fields, by their names in `v1`, that hold other records or lists of them.
    pub(crate) holds: &'static [(&'static str, &'static Record)],
}

pub(crate) struct Removed {
    pub(crate) field: &'static str,
    pub(crate) feature: &'static str,
    pub(crate) remedy: &'static str,
}

const fn plain(name: &'static str) -> Record {
    Record { name, renamed: &[], ignored: &[], removed: None, holds: &[] }
}

const PIPELINE_RESOURCES: Option<&Removed> = Some(&Removed {
    field: "resources",
    feature: "PipelineResources",
    remedy: "pass files in workspaces, and values in params and results",
});
const COMPUTE_RESOURCES: &[(&str, &str)] = &[("resources", "computeResources")];
const STEP_OVERRIDES: (&str, &str) = ("stepOverrides", "stepSpecs");
const SIDECAR_OVERRIDES: (&str, &str) = ("sidecarOverrides", "sidecarSpecs");
/// A step keeps the first of these, and its template none.
const CONTAINER_FIELDS: &[&str] = &[
    "name",
    "ports",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
    "lifecycle",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "stdin",
    "stdinOnce",
    "tty",
];

pub(crate) static STEP: Record =
    Record { renamed: COMPUTE_RESOURCES, ignored: CONTAINER_FIELDS.split_at(1).1, ..plain("Step") };
pub(crate) static STEP_TEMPLATE: Record =
    Record { renamed: COMPUTE_RESOURCES, ignored: CONTAINER_FIELDS, ..plain("StepTemplate") };
pub(crate) static SIDECAR: Record = Record { renamed: COMPUTE_RESOURCES, ..plain("Sidecar") };
pub(crate) static OVERRIDE: Record =
    Record { renamed: COMPUTE_RESOURCES, ..plain("ContainerOverride") };
pub(crate) static TASK_REF: Record = plain("TaskRef");
pub(crate) static PIPELINE_REF: Record = plain("PipelineRef");
pub(crate) static TASK: Record = Record {
    removed: PIPELINE_RESOURCES,
    holds: &[("steps", &STEP), ("stepTemplate", &STEP_TEMPLATE), ("sidecars", &SIDECAR)],
    ..plain("TaskSpec")
};
pub(crate) static PIPELINE: Record = Record {
    removed: PIPELINE_RESOURCES,
    holds: &[("tasks", &PIPELINE_TASK), ("finally", &PIPELINE_TASK)],
    ..plain("PipelineSpec")
};
pub(crate) static PIPELINE_TASK: Record = Record {
    removed: PIPELINE_RESOURCES,
    holds: &[
        ("taskRef", &TASK_REF),
        ("taskSpec", &TASK),
        ("pipelineRef", &PIPELINE_REF),
        ("pipelineSpec", &PIPELINE),
    ],
    ..plain("PipelineTask")
};
pub(crate) static TASK_RUN: Record = Record {
    renamed: &[STEP_OVERRIDES, SIDECAR_OVERRIDES],
    removed: PIPELINE_RESOURCES,
    holds: &[
        ("taskRef", &TASK_REF),
        ("taskSpec", &TASK),
        ("stepSpecs", &OVERRIDE),
        ("sidecarSpecs", &OVERRIDE),
    ],
    ..plain("TaskRunSpec")
};
pub(crate) static PIPELINE_RUN: Record = Record {
    renamed: &[
        ("serviceAccountName", "taskRunTemplate.serviceAccountName"),
        ("podTemplate", "taskRunTemplate.podTemplate"),
        ("timeout", "timeouts.pipeline"),
    ],
    removed: PIPELINE_RESOURCES,
    holds: &[
        ("pipelineRef", &PIPELINE_REF),
        ("pipelineSpec", &PIPELINE),
        ("taskRunSpecs", &PIPELINE_TASK_RUN),
    ],
    ..plain("PipelineRunSpec")
};
pub(crate) static PIPELINE_TASK_RUN: Record = Record {
    renamed: &[
        ("taskServiceAccountName", "serviceAccountName"),
        ("taskPodTemplate", "podTemplate"),
        STEP_OVERRIDES,
        SIDECAR_OVERRIDES,
    ],
    holds: &[("stepSpecs", &OVERRIDE), ("sidecarSpecs", &OVERRIDE)],
    ..plain("PipelineTaskRunSpec")
};

static TASK_RUN_STATUS: Record = Record {
    renamed: &[("taskResults", "results")],
    holds: &[("taskSpec", &TASK), ("retriesStatus", &TASK_RUN_STATUS)],
    ..plain("TaskRunStatus")
};
static PIPELINE_RUN_STATUS: Record = Record {
    renamed: &[("pipelineResults", "results")],
    holds: &[("pipelineSpec", &PIPELINE)],
    ..plain("PipelineRunStatus")
};

/// The spec of a kind whose versions differ.
pub(crate) fn of_spec(kind: Kind) -> Option<&'static Record> {
    match kind {
        Kind::Task => Some(&TASK),
        Kind::Pipeline => Some(&PIPELINE),
        Kind::TaskRun => Some(&TASK_RUN),
        Kind::PipelineRun => Some(&PIPELINE_RUN),
        Kind::StepAction | Kind::CustomRun => None,
    }
}

/// The status of a kind that has one, and whose versions differ.
pub(crate) fn of_status(kind: Kind) -> Option<&'static Record> {
    match kind {
        Kind::TaskRun => Some(&TASK_RUN_STATUS),
        Kind::PipelineRun => Some(&PIPELINE_RUN_STATUS),
        _ => None,
    }
}

/// The one field that is the target of a renaming and yet exists in `v1beta1`.
pub(crate) const IN_BOTH: &str = "timeouts";
