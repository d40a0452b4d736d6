//! A report in the forms that other programs read.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{Finding, Place, Report, Rule};

const SARIF_SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
/// What a path must have escaped to be a URI reference.
const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

fn level(finding: &Finding) -> &'static str {
    if finding.is_error() { "error" } else { "warning" }
}

/// tekrun's own JSON.
pub fn json(report: &Report) -> Value {
    let findings = report.findings.iter().map(|it| {
        json!({
            "rule": it.rule.name(),
            "severity": level(it),
            "file": it.place.file(),
            "line": it.place.line(),
            "column": it.place.column(),
            "message": it.message(),
            "fixable": it.is_fixable(),
        })
    });
    let unchecked = report.unchecked.iter().map(
        |it| json!({"file": it.place.file(), "line": it.place.line(), "reason": it.message()}),
    );
    let images = report.images.iter().map(|it| {
        let platforms = Vec::from_iter(it.platforms.iter().map(ToString::to_string));
        json!({"image": it.image, "platforms": platforms, "uses": it.places})
    });
    json!({
        "findings": Vec::from_iter(findings), "unchecked": Vec::from_iter(unchecked),
        "checked": report.checked, "images": Vec::from_iter(images),
    })
}

/// SARIF 2.1.0. What is unchecked is among the invocation's notifications.
pub fn sarif(report: &Report) -> Value {
    let locations = |place: &Place| {
        let path = utf8_percent_encode(place.file(), RESERVED).to_string();
        let uri = if path.starts_with('/') { format!("file://{path}") } else { path };
        let region = json!({"startLine": place.line(), "startColumn": place.column()});
        json!([{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}])
    };
    let entry = |level: &str, message: String, place: &Place| {
        // Brackets would make a link of a user's text.
        let text = message.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
        json!({"level": level, "message": {"text": text}, "locations": locations(place)})
    };
    let result = |finding: &Finding| {
        let mut result = entry(level(finding), finding.message(), &finding.place);
        result["ruleId"] = finding.rule.name().into();
        result
    };
    let rule = |it: &Rule| json!({"id": it.name(), "shortDescription": {"text": it.summary()}});
    let notes = report.unchecked.iter().map(|it| entry("note", it.message(), &it.place));
    json!({
        "$schema": SARIF_SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "tekrun",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Vec::from_iter(Rule::ALL.iter().map(rule)),
            }},
            "columnKind": "unicodeCodePoints",
            "invocations": [{
                "executionSuccessful": true,
                "toolExecutionNotifications": Vec::from_iter(notes),
            }],
            "results": Vec::from_iter(report.findings.iter().map(result)),
        }],
    })
}

/// GitHub's workflow commands: one line for each finding, and one for all that is unchecked.
pub fn github(report: &Report) -> String {
    let escape = |text: &str, also: &[char]| -> String {
        let is_escaped = |c: char| c == '%' || c == '\n' || c == '\r' || also.contains(&c);
        let shown = |c: char| match c {
            _ if is_escaped(c) => format!("%{:02X}", u32::from(c)),
            _ if c.is_control() => c.escape_default().to_string(),
            _ => c.to_string(),
        };
        text.chars().map(shown).collect()
    };
    let annotation = |it: &Finding| {
        let (file, line, column) =
            (escape(it.place.file(), &[':', ',']), it.place.line(), it.place.column());
        format!(
            "::{} file={file},line={line},col={column},title={}::{}\n",
            level(it),
            it.rule,
            escape(&it.message(), &[])
        )
    };
    let unchecked = (!report.unchecked.is_empty()).then(|| {
        format!(
            "::notice title=unchecked::{} could not be checked; `tekrun check` lists them\n",
            report.unchecked.len()
        )
    });
    report.findings.iter().map(annotation).chain(unchecked).collect()
}
