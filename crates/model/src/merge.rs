//! Laying a step over its template, and one pod template over another.

use k8s_openapi::DeepMerge;

use crate::kubernetes::{EnvVar, ResourceRequirements, VolumeMount};
use crate::{PodTemplate, Step, StepTemplate, TaskSpec};

fn fill<T: Clone + Default + PartialEq>(own: &mut T, template: &T) {
    if *own == T::default() {
        own.clone_from(template);
    }
}

/// Kubernetes' strategic merge of lists: an entry replaces the template's with the same key, and
/// the template's other entries come as early as their own order allows.
fn merge_list<T: Clone>(own: &mut Vec<T>, template: &[T], key: impl Fn(&T) -> &str) {
    let position = |entry: &T| template.iter().position(|other| key(other) == key(entry));
    let is_replaced = |entry: &T| own.iter().any(|other| key(other) == key(entry));
    let mut inherited = template.iter().filter(|entry| !is_replaced(entry)).peekable();
    let mut merged = Vec::new();
    for entry in own.iter() {
        if let Some(place) = position(entry) {
            while let Some(earlier) = inherited.next_if(|other| position(other) < Some(place)) {
                merged.push(earlier.clone());
            }
        }
        merged.push(entry.clone());
    }
    merged.extend(inherited.cloned());
    *own = merged;
}

/// To the merge an empty value is no value, so it cannot clear the template's.
fn is_blank(variable: &EnvVar) -> bool {
    variable.value_from.is_none() && variable.value.as_ref().is_none_or(String::is_empty)
}

/// As with a variable, `false` and the empty string cannot clear what the template sets.
fn inherit_mount(own: &mut VolumeMount, template: &VolumeMount) {
    own.read_only.take_if(|read_only| !*read_only);
    own.sub_path.take_if(|path| path.is_empty());
    let own_fields = std::mem::replace(own, template.clone());
    own.merge_from(own_fields);
}

/// The entries of `own`, then those of `default` under other names.
fn merge_named<T: Clone>(own: &mut Vec<T>, default: &[T], name: impl Fn(&T) -> &str) {
    for entry in default {
        if !own.iter().any(|other| name(other) == name(entry)) {
            own.push(entry.clone());
        }
    }
}

/// `over`'s requests and limits, and `under`'s for the resources that `over` does not name.
pub fn merge_resources(
    under: &ResourceRequirements,
    over: &ResourceRequirements,
) -> ResourceRequirements {
    let mut merged = under.clone();
    merged.merge_from(over.clone());
    merged
}

impl Step {
    /// Takes from the template what the step does not set. Env and mounts merge entry by entry,
    /// resources and the security context field by field, and other lists are replaced whole.
    pub fn inherit(&mut self, template: &StepTemplate) {
        fill(&mut self.image, &template.image);
        fill(&mut self.command, &template.command);
        fill(&mut self.args, &template.args);
        fill(&mut self.working_dir, &template.working_dir);
        fill(&mut self.env_from, &template.env_from);
        fill(&mut self.image_pull_policy, &template.image_pull_policy);
        for own in self.env.iter_mut().filter(|own| is_blank(own)) {
            if let Some(inherited) = template.env.iter().find(|other| other.name == own.name) {
                own.clone_from(inherited);
            }
        }
        merge_list(&mut self.env, &template.env, |variable| &variable.name);
        for own in &mut self.volume_mounts {
            let same_path = |other: &&VolumeMount| other.mount_path == own.mount_path;
            if let Some(inherited) = template.volume_mounts.iter().find(same_path) {
                inherit_mount(own, inherited);
            }
        }
        merge_list(&mut self.volume_mounts, &template.volume_mounts, |mount| &mount.mount_path);
        merge_list(&mut self.volume_devices, &template.volume_devices, |device| {
            &device.device_path
        });
        self.compute_resources =
            merge_resources(&template.compute_resources, &self.compute_resources);
        let own = std::mem::replace(&mut self.security_context, template.security_context.clone());
        self.security_context.merge_from(own);
    }
}

impl TaskSpec {
    /// The steps over the step template. One that still refers to a step action is left as it is.
    pub fn merged_steps(&self) -> Vec<Step> {
        let mut steps = self.steps.clone();
        if let Some(template) = &self.step_template {
            steps
                .iter_mut()
                .filter(|step| step.r#ref.is_none())
                .for_each(|step| step.inherit(template));
        }
        steps
    }
}

impl PodTemplate {
    /// Takes from `default` what this does not set. Only env and volumes merge entry by entry.
    pub fn inherit(&mut self, default: &Self) {
        merge_named(&mut self.env, &default.env, |variable| &variable.name);
        merge_named(&mut self.volumes, &default.volumes, |volume| &volume.name);
        fill(&mut self.node_selector, &default.node_selector);
        fill(&mut self.tolerations, &default.tolerations);
        fill(&mut self.affinity, &default.affinity);
        fill(&mut self.security_context, &default.security_context);
        fill(&mut self.runtime_class_name, &default.runtime_class_name);
        fill(&mut self.automount_service_account_token, &default.automount_service_account_token);
        fill(&mut self.dns_policy, &default.dns_policy);
        fill(&mut self.dns_config, &default.dns_config);
        fill(&mut self.enable_service_links, &default.enable_service_links);
        fill(&mut self.priority_class_name, &default.priority_class_name);
        fill(&mut self.scheduler_name, &default.scheduler_name);
        fill(&mut self.image_pull_secrets, &default.image_pull_secrets);
        fill(&mut self.host_aliases, &default.host_aliases);
        fill(&mut self.host_network, &default.host_network);
        fill(&mut self.host_users, &default.host_users);
        fill(&mut self.topology_spread_constraints, &default.topology_spread_constraints);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

    #[test]
    fn a_step_merges_with_its_template() {
        let template = json!({
            "image": "base", "args": ["template"],
            "env": [{"name": "A", "value": "t"}, {"name": "B", "value": "t"}, {"name": "C", "value": "t"}],
            "securityContext": {"runAsUser": 1, "capabilities": {"drop": ["ALL"], "add": ["KILL"]}},
            "volumeMounts": [{"name": "t", "mountPath": "/m", "readOnly": true, "subPath": "t"}],
        });
        let mut step: Step = from_value(json!({
            "args": ["own"],
            "env": [{"name": "N", "value": "s"}, {"name": "B", "value": "s"}, {"name": "C", "value": ""}],
            "securityContext": {"capabilities": {"add": ["CHOWN"]}},
            "volumeMounts": [{"name": "s", "mountPath": "/m", "readOnly": false}],
        }))
        .unwrap();
        step.inherit(&from_value(template).unwrap());
        let expected = json!({
            "image": "base", "args": ["own"],
            "env": [
                {"name": "N", "value": "s"}, {"name": "A", "value": "t"},
                {"name": "B", "value": "s"}, {"name": "C", "value": "t"},
            ],
            "securityContext": {"runAsUser": 1, "capabilities": {"drop": ["ALL"], "add": ["CHOWN"]}},
            "volumeMounts": [{"name": "s", "mountPath": "/m", "readOnly": true, "subPath": "t"}],
        });
        assert_eq!(to_value(step).unwrap(), expected);
    }
}
