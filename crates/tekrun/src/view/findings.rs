//! What `check` has found and `fix` has done, for people.

use std::collections::BTreeSet;

use tekrun_check::{Finding, ImageUse, Place, Repair, Report, Unchecked};
use tekrun_diagnosis::Platform;
use tekrun_engine::placement::hosts;

use super::units::count;
use crate::notice::Notice;
use crate::term::style::{self, paint};
use crate::term::{cells, text};

/// How many places are listed for one reason why they are unchecked.
const MOST_GAPS: usize = 5;
/// Columns beside the nodes' own, where some image has them.
const USUAL_ARCHITECTURES: [&str; 4] = ["amd64", "arm64", "ppc64le", "s390x"];

fn located(place: &Place) -> String {
    text::line(&format!("{}:{}", place.file(), place.line()))
}

/// The table of images is there if it is `asked` for, or shows something amiss.
pub(crate) fn report(report: &Report, is_table_asked: bool) -> String {
    let gaps = report.gaps().into_iter().map(|all| gap(&all));
    let faults = report.faults().into_iter().map(|all| fault(&all));
    gaps.chain(faults).chain(table(report, is_table_asked)).chain([summary(report)]).collect()
}

fn fault(all: &[&Finding]) -> String {
    let Some(first) = all.first() else { return String::new() };
    let title = format!("[{}] {}", first.rule, text::line(&first.problem));
    let mut notice = if first.is_error() { Notice::error(title) } else { Notice::warning(title) };
    notice = notice.at(first.place.excerpt(), "");
    if all.len() > 1 {
        let rows =
            Vec::from_iter(all.iter().map(|it| [located(&it.place), text::line(&it.subject)]));
        notice =
            notice.detail(format!("in {} places:\n{}", all.len(), cells::table(&rows).join("\n")));
    } else if !first.subject.is_empty() {
        notice = notice.detail(format!("in {}", text::line(&first.subject)));
    }
    if !first.remedy.is_empty() {
        notice = notice.help(text::line(&first.remedy));
    }
    notice.render()
}

fn gap(all: &[&Unchecked]) -> String {
    let reason = all.first().map_or("", |it| &it.reason);
    let rows = all.iter().take(MOST_GAPS).map(|it| [located(&it.place), text::line(&it.subject)]);
    let mut lines = cells::table(&Vec::from_iter(rows));
    lines.extend(
        (all.len() > MOST_GAPS)
            .then(|| format!("and {} more, which `-o json` lists", all.len() - MOST_GAPS)),
    );
    format!(
        "{} {}\n  {}\n\n",
        paint(style::DIM, "unchecked:"),
        text::line(reason),
        lines.join("\n  ")
    )
}

fn table(report: &Report, is_asked: bool) -> Option<String> {
    let fits =
        |image: &ImageUse| report.nodes.iter().all(|it| hosts(&image.platforms).contains(it));
    let is_amiss = report.findings.iter().any(|it| it.rule == tekrun_check::Rule::ImagePlatform);
    if report.images.is_empty() || !(is_asked || is_amiss) {
        return None;
    }
    let offered = report.images.iter().flat_map(|it| hosts(&it.platforms));
    let usual =
        offered.filter(|it| it.os == "linux" && USUAL_ARCHITECTURES.contains(&&*it.architecture));
    let columns = BTreeSet::from_iter(usual.chain(report.nodes.clone()));
    let title = |it: &Platform| match (report.nodes.contains(it), &*it.os) {
        (true, "linux") => format!("{} (nodes)", it.architecture),
        (true, _) => format!("{it} (nodes)"),
        (false, _) => it.architecture.clone(),
    };
    let titles = columns.iter().map(title).chain(["PLACES".into(), "IMAGE".into()]);
    let mut rows = vec![Vec::from_iter(titles.map(|it| paint(style::BOLD, text::line(&it))))];
    let mut images = Vec::from_iter(&report.images);
    images.sort_by_key(|it| fits(it));
    for image in images {
        let cell = |platform| match (
            hosts(&image.platforms).contains(platform),
            report.nodes.contains(platform),
        ) {
            (true, _) => paint(style::GOOD, "yes"),
            (false, true) => paint(style::BAD, "NO"),
            (false, false) => paint(style::DIM, "-"),
        };
        rows.push(
            columns
                .iter()
                .map(cell)
                .chain([image.places.to_string(), text::line(&image.image)])
                .collect(),
        );
    }
    Some(cells::table(&rows).join("\n") + "\n\n")
}

fn summary(report: &Report) -> String {
    let errors = report.findings.iter().filter(|it| it.is_error()).count();
    let mut words = format!(
        "{} checked: {}, {}, {} unchecked",
        report.checked,
        paint(if errors == 0 { style::GOOD } else { style::BAD }, count(errors, "error")),
        count(report.findings.len() - errors, "warning"),
        report.unchecked.len(),
    );
    match report.findings.iter().filter(|it| it.is_fixable()).count() {
        0 => {}
        fixable => words += &format!("; `tekrun fix` mends {fixable}"),
    }
    words + "\n"
}

pub(crate) fn repair(repair: &Repair, is_dry_run: bool) -> String {
    let [replaced, mended, changed] = match is_dry_run {
        true => ["would replace", "would mend", "would change"],
        false => ["replaced", "mended", "changed"],
    };
    let done = |verb, place: &Place, what: String| {
        format!("{} {}: {}\n", paint(style::GOOD, verb), located(place), text::line(&what))
    };
    let replacements =
        repair.replaced.iter().map(|place| done(replaced, place, "the image".to_owned()));
    let mends = repair
        .mended
        .iter()
        .map(|it| done(mended, &it.place, format!("[{}] {}: {}", it.rule, it.subject, it.problem)));
    let missed = repair
        .unreplaced
        .iter()
        .map(|it| Notice::warning(&it.reason).at(it.place.excerpt(), "").render());
    let reruns = repair.reruns.iter().map(|words| Notice::warning(text::line(words)).render());
    let left = repair.report.faults().into_iter().map(|all| fault(&all));
    let last =
        format!("{changed} {}; {}", count(repair.rewrites.len(), "file"), summary(&repair.report));
    replacements.chain(mends).chain(missed).chain(reruns).chain(left).chain([last]).collect()
}
