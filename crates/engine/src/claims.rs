//! The claims that a run makes from its templates.

use tekrun_model::kubernetes::{ObjectMeta, PersistentVolumeClaim};
use tekrun_model::{Kind, WorkspaceBinding};

use crate::{labels, names};

/// The claim of a binding that has a template. It goes when its run is deleted.
pub(crate) fn from_template(
    binding: &WorkspaceBinding,
    kind: Kind,
    run: &ObjectMeta,
) -> Option<PersistentVolumeClaim> {
    let template = binding.volume_claim_template.clone()?;
    let name = names::claim(&template, &binding.name, run);
    let ObjectMeta { name, namespace, owner_references, .. } = labels::child_of(kind, run, name);
    let metadata = ObjectMeta { name, namespace, owner_references, ..template.metadata };
    Some(PersistentVolumeClaim { metadata, spec: template.spec, status: None })
}
