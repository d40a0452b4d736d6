//! Tekton's `feature-flags`.

/// What a cluster has turned on and off.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Features {
    /// `await-sidecar-readiness`: the first step waits until the task's sidecars are ready.
    pub await_sidecars: bool,
    /// `keep-pod-on-cancel`: a cancelled run's steps are stopped, and its pod stays for its logs.
    pub keep_pod_on_cancel: bool,
    /// `coschedule`, unless it is `disabled`: tasks that share a claim share a node.
    pub coschedule: bool,
}

impl Default for Features {
    fn default() -> Self {
        Self { await_sidecars: true, keep_pod_on_cancel: false, coschedule: true }
    }
}
