//! Step actions.

use super::mentions::mentions;
use super::scope::Scope;
use super::texts::Texts;
use super::{Report, each, incomplete, params, results, step, texts};
use crate::diagnostic::quote;
use crate::{FieldPath, StepActionSpec};

pub(super) fn spec(action: &StepActionSpec, at: &FieldPath, report: &mut Report) {
    report.require(&action.image, at, "image", "name the image that the step runs");
    step::script_or_command(&action.script, &action.command, at, report);
    for found in mentions(&action.script, "params") {
        let cause = format!("the param {} is not allowed in a script", quote(found.written));
        report.refuse(at.field("script"), cause, "a step action passes params in `env` or `args`");
    }

    params::declarations(&action.params, at, report);
    params::declared_names(&action.params, at, report);
    params::objects_have_properties(&action.params, at, report);
    let texts = texts::of_step_action(action, at);
    Scope::new(&action.params, None).check(&texts, report);
    let others = [("script", &*action.script), ("workingDir", &action.working_dir)];
    for text in texts.iter().chain(&Texts::default().fields(at, &others).0) {
        incomplete::check(text, report);
    }

    results::of_step(&action.results, at, report);
    let names: Vec<_> = action.results.iter().map(|result| &*result.name).collect();
    for prefix in ["step.results", "results"] {
        results::in_script(&action.script, prefix, &names, at, report);
    }

    for (mount, at) in each(&action.volume_mounts, at, "volumeMounts") {
        if !matches!(&mentions(&mount.name, "params")[..], [only] if only.written == mount.name) {
            let cause = format!("the name {} is not a single param reference", quote(&mount.name));
            let remedy = "volumes belong to the task, so write `$(params.NAME)` and let it choose";
            report.refuse(at.field("name"), cause, remedy);
        }
    }
}
