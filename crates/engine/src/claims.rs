//! The claims that a run makes from its templates.

use tekrun_model::kubernetes::PersistentVolumeClaim;
use tekrun_model::{Kind, WorkspaceBinding};

use crate::{Run, labels, names};

impl Run {
    /// The claims that must exist before anything of this run starts. They go when it is deleted.
    pub fn claims(&self) -> Vec<PersistentVolumeClaim> {
        let (kind, bindings) = match self {
            Self::Task(run) => (Kind::TaskRun, &run.spec.workspaces),
            Self::Pipeline(run) => (Kind::PipelineRun, &run.spec.workspaces),
            Self::Custom(_) => return Vec::new(),
        };
        let claim = |binding: &WorkspaceBinding| {
            let mut claim = binding.volume_claim_template.clone()?;
            let name = names::claim(&claim, &binding.name, self.metadata());
            let owned = labels::child_of(kind, self.metadata(), name);
            claim.metadata.name = owned.name;
            claim.metadata.namespace = owned.namespace;
            claim.metadata.owner_references = owned.owner_references;
            claim.status = None;
            Some(claim)
        };
        bindings.iter().filter_map(claim).collect()
    }
}
