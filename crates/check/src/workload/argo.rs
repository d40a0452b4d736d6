//! Argo Workflows, in which each template that runs something is a pod.

use std::collections::HashMap;

use super::{Access, Account, Container, Maker, Role, Selection, Workload};
use crate::load::{Field, Object};

pub(super) const KINDS: [&str; 4] =
    ["Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate", "CronWorkflow"];

pub(super) fn workloads(object: &Object) -> Vec<Workload<'_>> {
    let root = object.root();
    let Some(spec) = root.at("spec.workflowSpec").or(root.get("spec")) else { return Vec::new() };
    let (mut callers, mut all) = (HashMap::<&str, Vec<_>>::new(), Vec::new());
    for own in ["entrypoint", "onExit"].into_iter().filter_map(|key| spec.str(key)) {
        callers.entry(own).or_default().push(None);
    }
    for caller in spec.list("templates") {
        for call in caller.list("steps").flat_map(Field::items).chain(caller.list("dag.tasks")) {
            call.str("template")
                .into_iter()
                .for_each(|it| callers.entry(it).or_default().push(Some(caller)));
            let inline = call.get("inline").zip(call.str("name"));
            all.extend(inline.and_then(|(template, name)| pod(name, template, Some(caller), spec)));
        }
    }
    for template in spec.list("templates") {
        let name = template.str("name").unwrap_or_default();
        let callers = callers.get(name).map_or(&[None][..], Vec::as_slice);
        all.extend(callers.iter().filter_map(|caller| pod(name, template, *caller, spec)));
    }
    all
}

fn pod<'a>(
    name: &str,
    template: Field<'a>,
    caller: Option<Field<'a>>,
    spec: Field<'a>,
) -> Option<Workload<'a>> {
    let defaults = spec.get("templateDefaults");
    let own = |key: &'static str| {
        [Some(template), defaults].into_iter().flatten().filter_map(move |it| it.at(key))
    };
    let main = ["container", "script"].into_iter().filter(|key| template.get(key).is_some());
    let main =
        main.filter_map(|key| Container::layered(&Vec::from_iter(own(key)), Role::Container));
    let others = ["containerSet.containers", "initContainers", "sidecars"]
        .into_iter()
        .flat_map(|key| template.list(key));
    let mut containers: Vec<_> =
        main.chain(others.filter_map(|it| Container::of(it, Role::Container))).collect();

    let artifacts = template.list("inputs.artifacts").filter_map(|it| it.str("path"));
    let shared = template.list("containerSet.volumeMounts").filter_map(|it| it.str("mountPath"));
    let mounts = Vec::from_iter(
        artifacts.chain(shared).chain(["/argo", "/var/run/argo"]).map(str::to_owned),
    );
    containers.iter_mut().for_each(|it| it.start.mounts.extend(mounts.clone()));

    // One replaces the next whole. They are never merged.
    let is_set = |it: &Field<'_>| {
        it.scalar().is_some() || it.entries().next().is_some() || it.items().next().is_some()
    };
    let nearest = |key: &'static str| {
        own(key).chain(caller.and_then(|it| it.get(key))).chain(spec.get(key)).find(is_set)
    };
    let account = template.str("serviceAccountName").or(spec.str("serviceAccountName"));
    let patches = own("podSpecPatch").chain(spec.get("podSpecPatch")).filter_map(Field::scalar);
    let matters = [
        "nodeSelector",
        "affinity",
        "imagePullSecrets",
        "serviceAccount",
        "command",
        "volumeMounts",
    ];
    let is_patched =
        patches.into_iter().any(|patch| matters.iter().any(|word| patch.contains(word)));
    let base = Workload::new(spec.object, Maker::Kubernetes);
    (!containers.is_empty()).then(|| Workload {
        title: format!("template `{name}` of {}", base.title),
        containers,
        selection: Selection::of(
            nearest("nodeSelector"),
            nearest("affinity"),
            nearest("tolerations"),
        ),
        access: Access {
            secrets: spec.names("imagePullSecrets"),
            account: Account::of(account),
            unlinked: None,
        },
        is_partial: base.is_partial || is_patched,
        ..base
    })
}
