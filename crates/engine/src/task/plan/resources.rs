//! What a run changes in its containers' requests and limits.

use std::collections::BTreeMap;

use tekrun_model::kubernetes::{Quantity, ResourceRequirements};
use tekrun_model::{ContainerOverride, magnitude, merge_resources};

type Amounts = BTreeMap<String, Quantity>;

/// A container's resources under its entry in `stepSpecs` or `sidecarSpecs`.
pub(super) fn overridden(
    own: ResourceRequirements,
    name: &str,
    overrides: &[ContainerOverride],
) -> ResourceRequirements {
    match overrides.iter().find(|entry| entry.name == name) {
        Some(entry) => merge_resources(&own, &entry.compute_resources),
        None => own,
    }
}

/// One step's part of the resources of a whole task. A pod's requests are summed, so each step
/// asks for an equal share; steps run one at a time, so each has the whole limit.
pub(super) fn share(
    own: ResourceRequirements,
    task: &ResourceRequirements,
    steps: usize,
) -> ResourceRequirements {
    if task.requests.is_none() && task.limits.is_none() {
        return own;
    }
    // With no request at all, Kubernetes would take the whole limit for one.
    let total = task.requests.as_ref().or(task.limits.as_ref().filter(|_| own.requests.is_none()));
    let requests = total.map(|total| divided(total, steps));
    ResourceRequirements { requests, limits: task.limits.clone(), ..own }
}

fn divided(total: &Amounts, parts: usize) -> Amounts {
    let part = |(name, amount): (&String, &Quantity)| {
        let is_bytes = matches!(&**name, "memory" | "ephemeral-storage");
        let (scale, suffix) = if is_bytes { (1.0, "") } else { (1000.0, "m") };
        let units = (magnitude(amount)? * scale).round() / parts as f64;
        Some((name.clone(), Quantity(format!("{}{suffix}", units.floor()))))
    };
    total.iter().filter_map(part).collect()
}
