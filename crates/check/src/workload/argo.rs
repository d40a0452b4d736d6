//! Argo Workflows, in which each template that runs something is a pod.

use std::collections::{HashMap, HashSet};

use super::{Access, Account, Container, Maker, Role, Selection, Workload};
use crate::load::{Field, Namesakes, Object};

const KINDS: [&str; 4] =
    ["Workflow", "CronWorkflow", "WorkflowTemplate", "ClusterWorkflowTemplate"];

pub(super) fn is_resource(object: &Object) -> bool {
    matches!(object.identity(), ("argoproj.io", kind) if KINDS.contains(&kind))
}

fn spec_of(object: &Object) -> Option<Field<'_>> {
    object.root().at("spec.workflowSpec").or(object.root().get("spec"))
}

/// A template, as one workflow comes to it.
#[derive(Clone, Copy)]
struct Call<'a> {
    name: &'a str,
    template: Field<'a>,
    /// The steps or DAG template that calls it.
    caller: Option<Field<'a>>,
}

struct Walk<'a> {
    templates: HashMap<&'a str, Namesakes<'a>>,
    reached: HashSet<*const tekrun_model::yaml::Node>,
    pods: Vec<Workload<'a>>,
}

/// Each pod once for each way that a workflow leads to it, or else once alone.
pub(super) fn workloads(objects: &[Object]) -> Vec<Workload<'_>> {
    let mut all = Vec::from_iter(objects.iter().filter(|it| is_resource(it)));
    let templates = all.iter().filter(|object| object.kind().ends_with("Template"));
    let templates = Namesakes::by_key(templates.map(|object| (object.name(), *object)), |_| ());
    let mut walk = Walk { templates, reached: HashSet::new(), pods: Vec::new() };
    all.sort_by_key(|it| it.kind().ends_with("Template"));
    for own in all.iter().filter_map(|it| spec_of(it)) {
        let base = own.get("workflowTemplateRef").and_then(|it| walk.follow(it));
        let specs = Vec::from_iter([own].into_iter().chain(base));
        let hooks = specs.iter().flat_map(|it| hooks(*it)).filter_map(|it| it.str("template"));
        let names = ["entrypoint", "onExit"]
            .into_iter()
            .filter_map(|key| specs.iter().find_map(|it| it.str(key)));
        let starts = names.chain(hooks).filter_map(|name| call(base.unwrap_or(own), name, None));
        walk.run(
            starts
                .filter(|it| base.is_some() || !walk.reached.contains(&(it.template.node as _)))
                .collect(),
            &specs,
        );
    }
    // What calls others comes first, so that those are not taken to stand alone.
    for calls_others in [true, false] {
        for spec in all.iter().filter_map(|it| spec_of(it)) {
            for template in spec
                .list("templates")
                .filter(|it| it.get("steps").or(it.get("dag")).is_some() == calls_others)
            {
                if !walk.reached.contains(&(template.node as _)) {
                    walk.run(
                        vec![Call {
                            name: template.str("name").unwrap_or_default(),
                            template,
                            caller: None,
                        }],
                        &[spec],
                    );
                }
            }
        }
    }
    walk.pods
}

fn hooks(holder: Field<'_>) -> impl Iterator<Item = Field<'_>> {
    holder.get("hooks").into_iter().flat_map(Field::entries).map(|(_, hook)| hook)
}

fn call<'a>(spec: Field<'a>, name: &'a str, caller: Option<Field<'a>>) -> Option<Call<'a>> {
    let template = spec.list("templates").find(|it| it.str("name") == Some(name))?;
    Some(Call { name, template, caller })
}

impl<'a> Walk<'a> {
    fn follow(&self, reference: Field<'a>) -> Option<Field<'a>> {
        spec_of(self.templates.get(reference.str("name")?)?.nearest(reference.object)?.object)
    }

    /// `specs` are the workflow's own, and then that of the template which it is made from.
    fn run(&mut self, mut due: Vec<Call<'a>>, specs: &[Field<'a>]) {
        let mut seen = HashSet::new();
        while let Some(next) = due.pop() {
            let Call { template, caller, .. } = next;
            if !seen.insert((
                std::ptr::from_ref(template.node),
                caller.map(|it| std::ptr::from_ref(it.node)),
            )) {
                continue;
            }
            self.reached.insert(template.node);
            self.pods.extend(pod(next, specs));
            let steps =
                template.list("steps").flat_map(Field::items).chain(template.list("dag.tasks"));
            for step in steps.flat_map(|step| hooks(step).chain([step])) {
                let (home, caller) = (spec_of(template.object), Some(template));
                let local = ["template", "onExit"]
                    .into_iter()
                    .filter_map(|key| call(home?, step.str(key)?, caller));
                let remote = step
                    .get("templateRef")
                    .and_then(|it| call(self.follow(it)?, it.str("template")?, caller));
                let inline = step
                    .str("name")
                    .zip(step.get("inline"))
                    .map(|(name, template)| Call { name, template, caller });
                due.extend(local.chain(remote).chain(inline));
            }
        }
    }
}

fn pod<'a>(Call { name, template, caller }: Call<'a>, specs: &[Field<'a>]) -> Option<Workload<'a>> {
    let of_workflow = |key: &str| specs.iter().find_map(|it| it.get(key));
    let defaults = of_workflow("templateDefaults");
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
        own(key).chain(caller.and_then(|it| it.get(key))).chain(of_workflow(key)).find(is_set)
    };
    let account = template
        .str("serviceAccountName")
        .or(specs.iter().find_map(|it| it.str("serviceAccountName")));
    let patches = own("podSpecPatch").chain(of_workflow("podSpecPatch")).filter_map(Field::scalar);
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
    let base = Workload::new(specs.first()?.object, Maker::Kubernetes);
    (!containers.is_empty()).then(|| Workload {
        title: format!("template `{name}` of {}", base.title),
        containers,
        selection: Selection::of(
            nearest("nodeSelector"),
            nearest("affinity"),
            nearest("tolerations"),
        ),
        access: Access {
            secrets: specs
                .iter()
                .map(|it| it.names("imagePullSecrets"))
                .find(|it| !it.is_empty())
                .unwrap_or_default(),
            account: Account::of(account),
            unlinked: None,
        },
        is_partial: base.is_partial || is_patched,
        ..base
    })
}
