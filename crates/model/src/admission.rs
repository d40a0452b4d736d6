//! What a webhook does with an object that the API server shows it.

use std::fmt::Write;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::read::read_under;
use crate::{
    CustomRun, Defaults, Diagnostic, Features, Inconvertible, Kind, Resource, Source, TaskRef,
    convert,
};

/// A run's status holds its pipeline further in, and JSON readers give up at 128 levels.
const DEEPEST: usize = 100;

/// An object that may be stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Admitted {
    /// The object with its defaults, in the version in which it was written.
    pub object: Value,
    /// Mistakes that do not keep it out.
    pub warnings: Vec<String>,
}

/// Every reason to refuse an object, each with its remedy.
pub type Refusal = Vec<String>;

/// Admits a new object, or with `old`, a change to one.
pub fn admit(
    object: &Value,
    old: Option<&Value>,
    defaults: &Defaults,
    features: &Features,
) -> Result<Admitted, Refusal> {
    let kind = Kind::deserialize(&object["kind"]).map_err(|error| vec![error.to_string()])?;
    if depth(&object["spec"]) > DEEPEST {
        return Err(vec![format!("spec: it nests more than {DEEPEST} levels deep; flatten it")]);
    }
    match (kind, old) {
        (Kind::TaskRun | Kind::PipelineRun, Some(old)) => {
            change_of_run(kind, object, old, defaults, features)
        }
        (Kind::CustomRun, _) => custom_run(object, defaults),
        _ => defaulted(object, defaults, features),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// An object as text. JSON takes characters as they are that YAML refuses or reads as line ends.
pub fn as_yaml(object: &Value) -> String {
    object.to_string().chars().fold(String::new(), |mut text, character| {
        match character {
            '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                let _ = write!(text, "\\u{:04x}", u32::from(character));
            }
            _ => text.push(character),
        }
        text
    })
}

/// The API server's JSON has no lines to name.
fn sentence(found: &Diagnostic) -> String {
    found.help.as_ref().map_or(found.message.clone(), |help| format!("{}; {help}", found.message))
}

fn defaulted(
    object: &Value,
    defaults: &Defaults,
    features: &Features,
) -> Result<Admitted, Refusal> {
    let source = Source::new("", as_yaml(object)).map_err(|error| vec![sentence(&error)])?;
    let reading = read_under(&source, defaults, features);
    let (errors, warnings): (Vec<_>, Vec<_>) =
        reading.diagnostics.iter().partition(|found| found.is_error());
    let mut read = match reading.documents.first().map(|document| &document.resource) {
        Some(Resource::Task(task)) => json!(task),
        Some(Resource::Pipeline(pipeline)) => json!(pipeline),
        Some(Resource::StepAction(action)) => json!(action),
        Some(Resource::TaskRun(run)) => json!(run),
        Some(Resource::PipelineRun(run)) => json!(run),
        _ => return Err(errors.into_iter().map(sentence).collect()),
    };
    let mut result = object.clone();
    for field in ["labels", "annotations"] {
        if read["metadata"][field] != object["metadata"][field] {
            result["metadata"][field] = read["metadata"][field].take();
        }
    }
    // By way of `v1`, so that the fields which reading leaves out are set aside and put back.
    let version = object["apiVersion"].as_str().unwrap_or_default();
    let refusal = |error: Inconvertible| vec![error.to_string()];
    convert(&mut result, read["apiVersion"].as_str().unwrap_or(version)).map_err(refusal)?;
    result["spec"] = read["spec"].take();
    convert(&mut result, version).map_err(refusal)?;
    Ok(Admitted { object: result, warnings: warnings.into_iter().map(sentence).collect() })
}

/// Only a run's `spec.status` changes. A run that today's settings would refuse can still be
/// stopped, and one that is written again without its defaults keeps those that it had.
fn change_of_run(
    kind: Kind,
    new: &Value,
    old: &Value,
    defaults: &Defaults,
    features: &Features,
) -> Result<Admitted, Refusal> {
    const REQUEST: [&str; 2] = ["status", "statusMessage"];
    let without_request = |run: &Value| {
        let mut run = run.clone();
        run["spec"]
            .as_object_mut()
            .into_iter()
            .for_each(|it| it.retain(|key, _| !REQUEST.contains(&&**key)));
        run
    };
    let in_full = |run| defaulted(run, defaults, features).map(|mut it| it.object["spec"].take());
    let (before, after) = (without_request(old), without_request(new));
    let request = |run: &Value| run["spec"]["status"].as_str().unwrap_or_default().to_owned();
    let is_done =
        matches!(old["status"]["conditions"][0]["status"].as_str(), Some("True" | "False"));
    let refusal = if after["spec"]["managedBy"] != before["spec"]["managedBy"] {
        "spec.managedBy: it is immutable; start a new run".to_owned()
    } else if after["spec"] != before["spec"] && Ok(in_full(&after)?) != in_full(&before) {
        format!("spec: once a {kind} exists, only its `status` can change; start a new run")
    } else if request(new) == request(old) {
        String::new()
    } else if is_done {
        format!("spec.status: the {kind} is complete, and no updates are allowed")
    } else {
        misfit_request(kind, &request(new), old).unwrap_or_default()
    };
    if !refusal.is_empty() {
        return Err(vec![refusal]);
    }
    let mut object = new.clone();
    object["spec"] = before["spec"].clone();
    for field in REQUEST.into_iter().filter(|field| new["spec"][field].is_string()) {
        object["spec"][field] = new["spec"][field].clone();
    }
    Ok(Admitted { object, warnings: Vec::new() })
}

fn misfit_request(kind: Kind, request: &str, run: &Value) -> Option<String> {
    let word = json!(request);
    let unknown = match kind {
        _ if request.is_empty() => None,
        Kind::TaskRun => crate::TaskRunRequest::deserialize(word).err(),
        _ => crate::PipelineRunRequest::deserialize(word).err(),
    };
    let is_late = request.ends_with("Pending") && !run["status"]["startTime"].is_null();
    let late = is_late.then(|| format!("the {kind} has started, so it cannot be pending"));
    unknown.map(|error| error.to_string()).or(late).map(|cause| format!("spec.status: {cause}"))
}

/// The rest of a custom task is for its own controller to judge.
fn custom_run(object: &Value, defaults: &Defaults) -> Result<Admitted, Refusal> {
    let spec = CustomRun::deserialize(object).map_err(|error| vec![error.to_string()])?.spec;
    let kind = match (&spec.custom_ref, &spec.custom_spec) {
        (Some(TaskRef { api_version, kind, .. }), None) => [api_version, kind],
        (None, Some(embedded)) => [&embedded.api_version, &embedded.kind],
        _ => return Err(vec!["spec: set exactly one of `customRef` and `customSpec`".to_owned()]),
    };
    if kind.iter().any(|part| part.is_empty()) {
        return Err(vec!["spec: a custom task needs both `apiVersion` and `kind`".to_owned()]);
    }
    let mut object = object.clone();
    if spec.service_account_name.is_empty() {
        object["spec"]["serviceAccountName"] = json!(defaults.service_account);
    }
    Ok(Admitted { object, warnings: Vec::new() })
}
