//! Whether a service, with its drop-ins, has as many `ExecStart` as its type allows.

use tekrun_model::Severity;

use super::faults::{Fault, Fragment};
use super::syntax::Setting;
use crate::text::{UNKNOWN, holds_variable};

const START: &str = "ExecStart";
const TYPES: [&str; 8] =
    ["simple", "exec", "forking", "oneshot", "dbus", "notify", "notify-reload", "idle"];

type Sited<'a> = (&'a Fragment, &'a Setting);

/// Equal for two forms of a fragment that come to the same here.
pub(super) fn outline(fragment: &Fragment) -> Vec<(&str, usize)> {
    let matter = fragment.parsed.settings.iter().filter_map(|it| match &*it.key {
        START => Some((START, it.commands)),
        "Type" => Some((&*it.value, 0)),
        _ => None,
    });
    matter.chain([("", usize::from(fragment.parsed.has_gap))]).collect()
}

/// The fault, with the fragment that has it. `parts` are in the order in which systemd reads them.
pub(super) fn fault<'a>(parts: &[&'a Fragment]) -> Option<(&'a Fragment, Fault)> {
    let main = parts.first().filter(|it| it.name.drop_in.is_none());
    let all = |key: &'static str| {
        let settings =
            parts.iter().flat_map(|part| part.parsed.settings.iter().map(move |it| (*part, it)));
        settings.filter(move |(part, it)| it.key == key && part.counts(key, it.section.as_deref()))
    };
    // An empty value clears those before it.
    let standing = |key| {
        let settings: Vec<Sited<'a>> = all(key).collect();
        let cleared = settings.iter().rposition(|(_, it)| it.value.is_empty());
        (cleared.map(|at| settings[at]), settings[cleared.map_or(0, |at| at + 1)..].to_vec())
    };
    let kind =
        all("Type").map(|(_, it)| &*it.value).rfind(|it| TYPES.contains(it) || holds_variable(it));
    let has_gap = parts.iter().any(|it| it.parsed.has_gap || it.foreign_statement().is_some());
    // What a unit with a bad header starts is not known until that is mended.
    let has_bad_header = parts.iter().any(|part| !part.parsed.bad_headers.is_empty());
    if has_gap || has_bad_header || kind.is_some_and(holds_variable) {
        return None;
    }
    let (cleared, starts) = standing(START);
    let mut commands = starts.iter().flat_map(|it| std::iter::repeat_n(it, it.1.commands));
    match (commands.next(), commands.next()) {
        (Some(_), _) if kind == Some("oneshot") => None,
        (Some(first), second) if main.is_none() && (cleared.is_none() || kind.is_none()) => {
            let (part, setting) = *if cleared.is_none() { first } else { second? };
            let problem = "it adds an ExecStart to whatever the unit has, which only a \
                oneshot may, and the files do not show what that is";
            let fault = part.fault(
                Severity::Warning,
                (setting.range.start, START),
                setting.range.start,
                [problem.to_owned(), String::new()],
            );
            Some((part, Fault { severity: None, ..fault }))
        }
        (Some(_), Some(&(part, setting))) => {
            let words = [
                "this is a second ExecStart, which only a service of Type=oneshot may \
                 have, so systemd refuses the unit",
                "put an empty `ExecStart=` before it, or use ExecStartPre or ExecStartPost",
            ];
            Some((
                part,
                part.fault(
                    Severity::Error,
                    (setting.range.start, START),
                    setting.range.start,
                    words.map(str::to_owned),
                ),
            ))
        }
        (Some(_), None) => None,
        (None, _) => {
            let last = |key| all(key).next_back().map(|(_, it)| it.value.to_ascii_lowercase());
            let is_oneshot = kind.map_or(last("BusName").is_none(), |it| it == "oneshot");
            let remains = last("RemainAfterExit").is_some_and(|it| {
                it.contains(UNKNOWN) || ["1", "yes", "y", "true", "t", "on"].contains(&&*it)
            });
            let has_purpose = last("SuccessAction").is_some_and(|it| it != "none")
                || (remains && !standing("ExecStop").1.is_empty());
            (!(is_oneshot && has_purpose)).then_some(missing(main?, cleared))
        }
    }
}

/// It is put where an `ExecStart` was lost, or else at the section that lacks it.
fn missing<'a>(main: &'a Fragment, cleared: Option<Sited<'a>>) -> (&'a Fragment, Fault) {
    let refusal = "the service has no ExecStart, so systemd refuses it";
    let lost = main.faults().into_iter().find(|it| it.setting.1.ends_with(&format!(" {START}")));
    if let Some(lost) = lost {
        return (
            main,
            Fault {
                severity: Some(Severity::Error),
                problem: format!("{}; {refusal}", lost.problem),
                ..lost
            },
        );
    }
    let header =
        main.parsed.headers.iter().find(|(name, _)| name == "Service").map_or(0, |it| it.1);
    let miscased = main
        .parsed
        .settings
        .iter()
        .find(|it| it.key != START && it.key.eq_ignore_ascii_case(START));
    let remedy = miscased.map_or("add one under [Service]".to_owned(), |it| {
        format!("`{}` is in the wrong letter case, so write `{START}`", it.key)
    });
    let (part, at) = cleared.map_or((main, header), |(part, it)| (part, it.range.start));
    (part, part.fault(Severity::Error, (at, START), at, [refusal.to_owned(), remedy]))
}
