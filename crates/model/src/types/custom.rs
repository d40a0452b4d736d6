//! The runs of custom tasks.

use jiff::Timestamp;

use super::{Condition, EmbeddedTask, Param, TaskRef, WorkspaceBinding};
use crate::Duration;

/// The `spec.status` of a CustomRun that is to stop.
pub const RUN_CANCELLED: &str = "RunCancelled";

records! {
    /// The body of a [`CustomRun`](super::CustomRun).
    pub struct CustomRunSpec {
        pub custom_ref: Option<TaskRef>,
        pub custom_spec: Option<EmbeddedTask>,
        pub params: Vec<Param>,
        /// [`RUN_CANCELLED`], or nothing.
        pub status: String,
        pub status_message: String,
        pub retries: i32,
        pub service_account_name: String,
        pub timeout: Option<Duration>,
        pub workspaces: Vec<WorkspaceBinding>,
    }

    /// What a pipeline reads of the status that a custom task's controller writes.
    pub struct CustomRunStatus {
        pub conditions: Vec<Condition>,
        pub start_time: Option<Timestamp>,
        pub completion_time: Option<Timestamp>,
        pub results: Vec<Param>,
    }
}
