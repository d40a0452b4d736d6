//! `yaml`.

use tekrun_model::Diagnostic;

use crate::load::{File, Format, Loaded};
use crate::{Finding, Place, Rule};

/// What other template languages start their statements with: Jinja, Terraform, ERB, ytt.
const OTHER_TEMPLATES: [&str; 6] = ["{%", "%{ ", "%{~", "<%", "#@ if", "{{"];

pub(crate) fn judge(loaded: &Loaded) -> Vec<Finding> {
    let files = loaded.files.iter();
    let files = files.filter(|file| !file.faults.is_empty() && !loaded.is_in_chart(&file.path));
    let faults = files.flat_map(|file| file.faults.iter().filter(|fault| counts(file, fault)));
    // Only the text before the fault is known.
    let garbled = loaded.garbled.iter().filter(|(format, Diagnostic { source, .. })| {
        source.text_without_zeros().contains("apiVersion")
            || (*format == Format::Yaml && !source.name().split('/').any(is_foreign))
    });
    faults.chain(garbled.map(|(_, fault)| fault)).map(finding).collect()
}

fn counts(file: &File, fault: &Diagnostic) -> bool {
    let text = &file.source.text_without_zeros();
    let is_for_kubernetes = text.contains("apiVersion") && text.contains("kind");
    let may_be_template = OTHER_TEMPLATES.iter().any(|mark| text.contains(mark));
    match () {
        // A manifest that parses is no template, whatever its scripts hold.
        () if is_for_kubernetes && !fault.is_error() => !text.contains("#@ if"),
        () if may_be_template => {
            let is_statement =
                |line: &str| OTHER_TEMPLATES.iter().any(|mark| line.trim_start().starts_with(mark));
            is_for_kubernetes && !text.lines().any(is_statement)
        }
        () if is_for_kubernetes || text.starts_with("#cloud-config") => true,
        () if file.source.name().split('/').any(is_foreign) => false,
        // Other tools take YAML that kubectl does not, such as a list for a key.
        () => Format::of(&file.path).is_some() && (file.is_malformed || !fault.is_error()),
    }
}

/// Other tools' settings, and other people's code.
fn is_foreign(name: &str) -> bool {
    matches!(name, "vendor" | "node_modules") || (name.starts_with('.') && name != "..")
}

fn finding(fault: &Diagnostic) -> Finding {
    let problem = fault.message.replace("is ignored", "is lost");
    Finding::error(Rule::Yaml, Place::new(&fault.source, fault.span.clone()), problem)
        .remedy(fault.help.clone().unwrap_or_default())
}
