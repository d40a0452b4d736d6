//! Stored objects from one version to the other, with nothing lost either way.
//!
//! This works on JSON, so a field that tekrun has no type for passes through. The fields of a
//! step that only `v1beta1` has are kept where Tekton keeps them, so each reads the other's.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::Kind;
use crate::read::records::{self, IN_BOTH, Record, STEP, STEP_TEMPLATE, TASK};

type Fields = Map<String, Value>;

const V1: &str = "tekton.dev/v1";
const V1BETA1: &str = "tekton.dev/v1beta1";
const V1ALPHA1: &str = "tekton.dev/v1alpha1";
/// By the name of each task, the deprecated fields of its steps.
const DEPRECATIONS: &str = "tekton.dev/v1beta1.task-deprecations";
const KEPT_STEPS: &str = "deprecatedSteps";
const KEPT_TEMPLATE: &str = "deprecatedStepTemplate";

/// An object of a kind or a version that has no conversion.
#[derive(Debug, thiserror::Error)]
#[error("there is no conversion of a {kind} from {from} to {to}")]
pub struct Inconvertible {
    kind: String,
    from: String,
    to: String,
}

/// Rewrites an object in the version `to`.
pub fn convert(object: &mut Value, to: &str) -> Result<(), Inconvertible> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let from = text(&object["apiVersion"]);
    if from == to {
        return Ok(());
    }
    let kind = Kind::deserialize(&object["kind"]).ok();
    if let (Some(Kind::StepAction), (V1ALPHA1, V1BETA1) | (V1BETA1, V1ALPHA1)) =
        (kind, (&*from, to))
    {
        object["apiVersion"] = to.into();
        return Ok(());
    }
    let (Some(spec), (V1, V1BETA1) | (V1BETA1, V1)) =
        (kind.and_then(records::of_spec), (&*from, to))
    else {
        return Err(Inconvertible { kind: text(&object["kind"]), from, to: to.to_owned() });
    };
    let stored = serde_json::from_str(&text(&object["metadata"]["annotations"][DEPRECATIONS]));
    let before: Fields = stored.unwrap_or_default();
    let mut conversion = Conversion { is_upward: to == V1, kept: before.clone() };
    let name = text(&object["metadata"]["name"]);
    for (field, record) in [("spec", Some(spec)), ("status", kind.and_then(records::of_status))] {
        if let Some((record, value)) = record.zip(object.get_mut(field)) {
            conversion.record(record, value, Some(&*name).filter(|_| field == "spec"));
        }
    }
    object["apiVersion"] = to.into();
    if conversion.kept != before
        && let Some(metadata) = object["metadata"].as_object_mut()
    {
        let path = format!("annotations.{DEPRECATIONS}");
        take(metadata, &path);
        if !conversion.kept.is_empty() {
            put(metadata, &path, Value::Object(conversion.kept).to_string().into());
        }
    }
    Ok(())
}

/// Takes `FIELD` or `LEVEL.FIELD`, and with it a level that holds nothing else.
fn take(fields: &mut Fields, path: &str) -> Option<Value> {
    let Some((level, field)) = path.split_once('.') else { return fields.remove(path) };
    let inner = fields.get_mut(level)?.as_object_mut()?;
    let taken = inner.remove(field);
    if inner.is_empty() {
        fields.remove(level);
    }
    taken
}

fn put(fields: &mut Fields, path: &str, value: Value) {
    let Some((level, field)) = path.split_once('.') else {
        fields.insert(path.to_owned(), value);
        return;
    };
    let inner = fields.entry(level).or_insert(Value::Null);
    if inner.is_object() || inner.is_null() {
        inner[field] = value;
    }
}

struct Conversion {
    is_upward: bool,
    kept: Fields,
}

impl Conversion {
    /// `task` is the name under which a task here keeps its deprecated fields.
    fn record(&mut self, record: &Record, value: &mut Value, task: Option<&str>) {
        let fields = match value {
            Value::Array(items) => {
                return items.iter_mut().for_each(|item| self.record(record, item, task));
            }
            Value::Object(fields) => fields,
            _ => return,
        };
        let own_name = fields.get("name").and_then(Value::as_str).map(str::to_owned);
        let task = task.map(|outer| own_name.as_deref().unwrap_or(outer));
        if self.is_upward {
            for (old, new) in record.renamed {
                take(fields, old)
                    .filter(|it| !it.is_null())
                    .into_iter()
                    .for_each(|it| put(fields, new, it));
            }
        }
        for (field, held) in record.holds {
            fields.get_mut(*field).into_iter().for_each(|value| self.record(held, value, task));
        }
        if !self.is_upward {
            for (old, new) in record.renamed.iter().filter(|(_, new)| !new.starts_with(IN_BOTH)) {
                take(fields, new).into_iter().for_each(|value| put(fields, old, value));
            }
        }
        match task.filter(|_| record.name == TASK.name) {
            Some(task) if self.is_upward => self.set_aside(task, fields),
            Some(task) => self.restore(task, fields),
            None => {}
        }
    }

    fn set_aside(&mut self, name: &str, task: &mut Fields) {
        let strip = |record: &Record, container: &mut Value| -> Fields {
            let mut take = |field: &str| container.as_object_mut()?.remove_entry(field);
            record.ignored.iter().filter_map(|field| take(field)).collect()
        };
        let steps = task.get_mut("steps").and_then(Value::as_array_mut).into_iter().flatten();
        let steps: Vec<Fields> = steps.map(|step| strip(&STEP, step)).collect();
        let mut template = task.get_mut("stepTemplate").map(|it| strip(&STEP_TEMPLATE, it));
        // Go's clients always write a template's name.
        template.iter_mut().for_each(|it| it.retain(|_, value| *value != ""));
        if steps.iter().chain(&template).any(|fields| !fields.is_empty()) {
            self.kept.insert(name.to_owned(), json!({KEPT_STEPS: steps, KEPT_TEMPLATE: template}));
        }
    }

    /// What no longer fits the steps, as they were edited in `v1`, stays in the annotation.
    fn restore(&mut self, name: &str, task: &mut Fields) {
        let fill = |record: &Record, container: &mut Value, kept: &Value| {
            let present = |field: &&str| Some(((*field).to_owned(), kept.get(field)?.clone()));
            let fields = record.ignored.iter().filter_map(present).filter(|(_, it)| *it != "");
            container
                .as_object_mut()
                .into_iter()
                .zip([fields])
                .for_each(|(it, new)| it.extend(new));
        };
        let Some(steps) = task.get_mut("steps").and_then(Value::as_array_mut) else { return };
        let fits = |kept: &Value| kept[KEPT_STEPS].as_array().map(Vec::len) == Some(steps.len());
        if self.kept.get(name).is_some_and(fits)
            && let Some(kept) = self.kept.remove(name)
        {
            for (index, step) in steps.iter_mut().enumerate() {
                fill(&STEP, step, &kept[KEPT_STEPS][index]);
            }
            if kept[KEPT_TEMPLATE].is_object() {
                let template = task.entry("stepTemplate").or_insert_with(|| json!({}));
                fill(&STEP_TEMPLATE, template, &kept[KEPT_TEMPLATE]);
            }
        }
    }
}
