//! Tasks, on their own and inside a pipeline.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Param, ParamSpec, Sidecar, Step, StepTemplate, TaskResult};
use crate::kubernetes::Volume;

records! {
    /// The body of a [`Task`](super::Task).
    pub struct TaskSpec {
        pub params: Vec<ParamSpec>,
        pub display_name: String,
        pub description: String,
        pub steps: Vec<Step>,
        pub volumes: Vec<Volume>,
        pub step_template: Option<StepTemplate>,
        pub sidecars: Vec<Sidecar>,
        pub workspaces: Vec<WorkspaceDeclaration>,
        pub results: Vec<TaskResult>,
    }

    /// A folder that a task asks for.
    pub struct WorkspaceDeclaration {
        pub name: String,
        pub description: String,
        pub mount_path: String,
        pub read_only: bool,
        pub optional: bool,
    }

    /// Names a [`Task`](super::Task) or a custom task, or a resolver that fetches one.
    pub struct TaskRef {
        pub name: String,
        pub kind: String,
        pub api_version: String,
        pub resolver: String,
        pub params: Vec<Param>,
    }

    /// Labels and annotations for the run of a pipeline task.
    pub struct TaskMetadata {
        pub labels: BTreeMap<String, String>,
        pub annotations: BTreeMap<String, String>,
    }

    /// An [`EmbeddedTask`] as it is written, with the task's fields beside its own.
    struct FlatEmbeddedTask {
        pub api_version: String,
        pub kind: String,
        pub spec: Option<serde_json::Value>,
        pub metadata: TaskMetadata,
        pub params: Vec<ParamSpec>,
        pub display_name: String,
        pub description: String,
        pub steps: Vec<Step>,
        pub volumes: Vec<Volume>,
        pub step_template: Option<StepTemplate>,
        pub sidecars: Vec<Sidecar>,
        pub workspaces: Vec<WorkspaceDeclaration>,
        pub results: Vec<TaskResult>,
    }
}

impl WorkspaceDeclaration {
    /// Where the workspace is mounted.
    pub fn path(&self) -> String {
        match self.mount_path.as_str() {
            "" => format!("/workspace/{}", self.name),
            path => path.to_owned(),
        }
    }
}

/// A task written out inside a pipeline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "FlatEmbeddedTask", into = "FlatEmbeddedTask")]
pub struct EmbeddedTask {
    /// With `kind`, makes this a custom task.
    pub api_version: String,
    /// With `api_version`, makes this a custom task.
    pub kind: String,
    /// The body of a custom task.
    pub custom_spec: Option<serde_json::Value>,
    /// Labels and annotations for its runs.
    pub metadata: TaskMetadata,
    /// The task.
    pub task: TaskSpec,
}

impl From<FlatEmbeddedTask> for EmbeddedTask {
    fn from(flat: FlatEmbeddedTask) -> Self {
        Self {
            api_version: flat.api_version,
            kind: flat.kind,
            custom_spec: flat.spec,
            metadata: flat.metadata,
            task: TaskSpec {
                params: flat.params,
                display_name: flat.display_name,
                description: flat.description,
                steps: flat.steps,
                volumes: flat.volumes,
                step_template: flat.step_template,
                sidecars: flat.sidecars,
                workspaces: flat.workspaces,
                results: flat.results,
            },
        }
    }
}

impl From<EmbeddedTask> for FlatEmbeddedTask {
    fn from(EmbeddedTask { api_version, kind, custom_spec, metadata, task }: EmbeddedTask) -> Self {
        Self {
            api_version,
            kind,
            spec: custom_spec,
            metadata,
            params: task.params,
            display_name: task.display_name,
            description: task.description,
            steps: task.steps,
            volumes: task.volumes,
            step_template: task.step_template,
            sidecars: task.sidecars,
            workspaces: task.workspaces,
            results: task.results,
        }
    }
}
