//! Pipelines and their tasks.

use super::{EmbeddedTask, Param, ParamSpec, PipelineResult, Shared, TaskRef, WhenExpression};
use crate::Duration;

records! {
    /// The body of a [`Pipeline`](super::Pipeline).
    pub struct PipelineSpec {
        pub display_name: String,
        pub description: String,
        pub tasks: Vec<PipelineTask>,
        pub params: Vec<ParamSpec>,
        pub workspaces: Vec<PipelineWorkspace>,
        pub results: Vec<PipelineResult>,
        pub finally: Vec<PipelineTask>,
    }

    /// A node of the graph: a task or another pipeline, named or written out.
    pub struct PipelineTask {
        pub name: String,
        pub display_name: String,
        pub description: String,
        pub task_ref: Option<TaskRef>,
        pub task_spec: Option<EmbeddedTask>,
        pub when: Vec<WhenExpression>,
        pub retries: i32,
        pub run_after: Vec<String>,
        pub params: Vec<Param>,
        pub matrix: Option<Matrix>,
        pub workspaces: Vec<WorkspaceMapping>,
        pub timeout: Option<Duration>,
        pub pipeline_ref: Option<PipelineRef>,
        pub pipeline_spec: Option<Shared<PipelineSpec>>,
        /// [`CONTINUE`](super::CONTINUE), `stopAndFail`, or a variable that gives one of them.
        pub on_error: String,
    }

    /// Names a [`Pipeline`](super::Pipeline), or a resolver that fetches one.
    pub struct PipelineRef {
        pub name: String,
        pub api_version: String,
        pub resolver: String,
        pub params: Vec<Param>,
    }

    /// A folder that a pipeline asks for.
    pub struct PipelineWorkspace {
        pub name: String,
        pub description: String,
        pub optional: bool,
    }

    /// Gives one of the pipeline's workspaces to a task.
    pub struct WorkspaceMapping {
        /// The task's name for it.
        pub name: String,
        /// The pipeline's name for it, if that differs.
        pub workspace: String,
        pub sub_path: String,
    }

    /// Runs a task once for each combination of values.
    pub struct Matrix {
        pub params: Vec<Param>,
        pub include: Vec<MatrixInclude>,
    }

    /// Values that extend the combinations they fit, or else make a new one.
    pub struct MatrixInclude {
        pub name: String,
        pub params: Vec<Param>,
    }
}

impl PipelineSpec {
    /// `tasks`, then `finally`.
    pub fn all_tasks(&self) -> impl Iterator<Item = &PipelineTask> {
        self.tasks.iter().chain(&self.finally)
    }
}

impl PipelineTask {
    /// Whether another controller runs this, through a CustomRun.
    pub fn is_custom(&self) -> bool {
        let is_foreign =
            |api_version: &str, kind: &str| !api_version.is_empty() && !kind.is_empty();
        self.task_ref.as_ref().is_some_and(|task| is_foreign(&task.api_version, &task.kind))
            || self.task_spec.as_ref().is_some_and(|task| is_foreign(&task.api_version, &task.kind))
    }

    /// The matrix, unless it is absent or has no entries.
    pub fn fan_out(&self) -> Option<&Matrix> {
        self.matrix
            .as_ref()
            .filter(|matrix| !matrix.params.is_empty() || !matrix.include.is_empty())
    }
}

impl WorkspaceMapping {
    /// The pipeline's name for the workspace.
    pub fn source(&self) -> &str {
        if self.workspace.is_empty() { &self.name } else { &self.workspace }
    }
}
