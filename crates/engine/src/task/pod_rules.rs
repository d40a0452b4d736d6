//! What the API server would refuse in a pod, so that a run fails the same way without one.

use tekrun_model::kubernetes::{Container, VolumeMount};
use tekrun_model::{FieldPath, Problem, TaskSpec, magnitude};

use super::Plan;

const PULL_POLICIES: [&str; 3] = ["Always", "IfNotPresent", "Never"];

/// The problems of a pod whose task is written at `at`.
pub(super) fn broken_rules(plan: &Plan, at: &FieldPath) -> Vec<Problem> {
    let mut problems = Vec::new();
    let volumes: Vec<&str> = plan.volumes.iter().map(|volume| &*volume.name).collect();
    for name in repeated(&volumes) {
        let message = format!("two volumes are named `{name}`");
        problems.push(Problem::new(at.field("volumes"), message).help("rename one"));
    }
    let containers: Vec<&str> = plan.containers().map(|container| &*container.name).collect();
    for name in repeated(&containers) {
        let message = format!("two containers would be named `{name}`");
        problems.push(Problem::new(at.clone(), message).help("give each a short name of its own"));
    }
    let steps = (0..plan.steps.len()).map(|index| at.field("steps").index(index));
    let sidecars = (0..plan.sidecars.len()).map(|index| at.field("sidecars").index(index));
    for (container, at) in plan.containers().zip(steps.chain(sidecars)) {
        problems.extend(bad_name(container, &at));
        problems.extend(pull_policy(container, &at));
        let mounts = container.volume_mounts.as_deref().unwrap_or_default();
        let at = at.field("volumeMounts");
        problems.extend(mounts.iter().filter_map(|mount| broken_mount(mount, &volumes, &at)));
        let paths: Vec<&str> = mounts.iter().map(|mount| &*mount.mount_path).collect();
        problems.extend(repeated(&paths).map(|path| {
            Problem::new(at.clone(), format!("two volumes are mounted at `{path}`"))
                .help("move one")
        }));
    }
    problems
}

fn repeated<'a>(names: &[&'a str]) -> impl Iterator<Item = &'a str> {
    names.iter().enumerate().filter(|(index, it)| names[..*index].contains(it)).map(|(_, it)| *it)
}

fn bad_name(container: &Container, at: &FieldPath) -> Option<Problem> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (!container.name.chars().all(is_allowed)).then(|| {
        Problem::new(at.field("name"), format!("`{}` is not a container's name", container.name))
            .help("use only lower-case letters, digits and `-`")
    })
}

fn pull_policy(container: &Container, at: &FieldPath) -> Option<Problem> {
    let policy = container.image_pull_policy.as_deref().filter(|it| !PULL_POLICIES.contains(it))?;
    let message = format!("`{policy}` is not an image pull policy");
    Some(
        Problem::new(at.field("imagePullPolicy"), message)
            .help("use Always, IfNotPresent or Never"),
    )
}

fn broken_mount(mount: &VolumeMount, volumes: &[&str], at: &FieldPath) -> Option<Problem> {
    let name = &mount.name;
    let problem = |message: String| Problem::new(at.clone(), message);
    if !volumes.contains(&&**name) {
        let problem = problem(format!("there is no volume `{name}`"));
        return Some(problem.help("declare it under `volumes`").suggesting(name, volumes.to_vec()));
    }
    if mount.mount_path.is_empty() {
        return Some(problem(format!("the volume `{name}` has no mountPath")).help("give it one"));
    }
    let escapes = |path: &&String| path.starts_with('/') || path.split('/').any(|it| it == "..");
    let path = [&mount.sub_path, &mount.sub_path_expr].into_iter().flatten().find(escapes)?;
    let problem = problem(format!("the subPath `{path}` leads out of its volume"));
    Some(problem.help("use a relative path without `..`"))
}

/// Steps that ask for more of a resource than their own limit allows.
pub(super) fn requests_over_limits(spec: &TaskSpec, at: &FieldPath) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (index, step) in spec.merged_steps().iter().enumerate() {
        let resources = &step.compute_resources;
        for (name, request) in resources.requests.iter().flatten() {
            if let Some(limit) = resources.limits.as_ref().and_then(|limits| limits.get(name))
                && magnitude(request)
                    .zip(magnitude(limit))
                    .is_some_and(|(r, l)| r > l * (1.0 + 1e-12))
            {
                let at = at.field("steps").index(index).field("computeResources");
                let message =
                    format!("the {name} request {} is over the limit {}", request.0, limit.0);
                problems
                    .push(Problem::new(at, message).help("lower the request or raise the limit"));
            }
        }
    }
    problems
}
