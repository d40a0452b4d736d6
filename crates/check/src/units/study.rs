//! The faults of one file over all its branches, each with its conditions and its fix.

use std::collections::BTreeMap;

use tekrun_model::Source;

use super::faults::{Fault, Fragment};
use super::neighbours::Neighbours;
use super::{Variant, fragments, mending, service};
use crate::finding::Entry;
use crate::fix::{self, Change};
use crate::load::File;
use crate::{Finding, Rule, Unchecked};

/// For how many of a file's faults a fix, and the conditions, are worked out. Each costs
/// renderings.
const MAX_STUDIED: usize = 32;

pub(super) struct Study<'a> {
    pub(super) file: &'a File,
    pub(super) neighbours: &'a Neighbours<'a>,
}

type Faults = BTreeMap<(usize, String), Fault>;

impl Study<'_> {
    fn faults(&self, fragments: &[Fragment]) -> Faults {
        let mut all = Faults::new();
        for fragment in fragments {
            let parts = fragment
                .name
                .is_service()
                .then(|| self.neighbours.parts_of((&self.file.path, fragment), fragments))
                .flatten();
            let of_whole = parts
                .and_then(|it| service::fault(&it))
                .filter(|(part, _)| std::ptr::eq(*part, fragment));
            for fault in fragment.faults().into_iter().chain(of_whole.map(|it| it.1)) {
                keep_first(&mut all, fault);
            }
        }
        all
    }

    pub(super) fn entries(&self, variants: &[Variant]) -> Vec<Entry> {
        let each: Vec<(&Variant, Faults)> = variants
            .iter()
            .filter_map(|it| Some((it, self.faults(it.fragments.as_ref()?))))
            .collect();
        let mut all = Faults::new();
        each.iter()
            .flat_map(|(_, faults)| faults.values())
            .for_each(|it| keep_first(&mut all, it.clone()));
        let entry = |(position, mut fault): (usize, Fault)| {
            let Some(severity) = fault.severity else {
                return Unchecked::new(fault.place, fault.problem).about(fault.unit).into();
            };
            let failing = Vec::from_iter(
                each.iter()
                    .filter_map(|(variant, faults)| Some((*variant, faults.get(&fault.setting)?))),
            );
            let mut changes = Vec::new();
            if position < MAX_STUDIED {
                if failing.len() < each.len() {
                    fault.problem += &self.conditions(&fault, &failing);
                }
                changes = self.mend(&fault, &failing, variants, &all);
            }
            let finding = Finding::error(Rule::SystemdUnit, fault.place, fault.problem);
            Finding { severity, ..finding }
                .about(fault.unit)
                .remedy(fault.remedy)
                .mended_by(changes)
                .into()
        };
        all.values().cloned().enumerate().map(entry).collect()
    }

    /// The conditions without any one of which the fault goes away.
    fn conditions(&self, fault: &Fault, failing: &[(&Variant, &Fault)]) -> String {
        let Some(Ok(template)) = &self.file.template else { return String::new() };
        let has_fault = |text| {
            fragments(self.file, Some(text))
                .is_some_and(|it| self.faults(&it).contains_key(&fault.setting))
        };
        let conditions =
            failing.first().map(|(variant, _)| template.conditions(&variant.choices, has_fault));
        match conditions.unwrap_or_default().join(" and ") {
            conditions if conditions.is_empty() => ", in some branches".to_owned(),
            conditions => format!(", when {conditions}"),
        }
    }

    /// A way to mend it is taken only if the fault is then gone, and no other has come.
    fn mend(
        &self,
        fault: &Fault,
        failing: &[(&Variant, &Fault)],
        variants: &[Variant],
        all: &Faults,
    ) -> Vec<Change> {
        let cuts = Vec::from_iter(failing.iter().flat_map(|(_, it)| it.cuts.clone()));
        let fragments = variants.iter().flat_map(|it| it.fragments.iter().flatten());
        let ends = fragments.filter(|_| !cuts.is_empty()).flat_map(|fragment| {
            let same = fragment
                .parsed
                .settings
                .iter()
                .filter(|it| fragment.at(it.range.start).span.start == fault.setting.0);
            same.map(|it| fragment.at(it.range.end - 1).span.end)
        });
        let extent = fault.setting.0..ends.max().unwrap_or(0);
        let works = |changes: &Vec<Change>| {
            let text = fix::with_texts(self.file.source.text(), changes);
            let Ok(source) = Source::new(self.file.source.name(), text) else { return false };
            let file = File::new(self.file.path.clone(), source, self.file.format.clone());
            let (study, mut left) = (Study { file: &file, ..*self }, Faults::new());
            let (mended, _) = super::variants(&file);
            let parsed = |all: &[Variant]| all.iter().filter(|it| it.fragments.is_some()).count();
            mended.iter().flat_map(|it| &it.fragments).for_each(|it| left.extend(study.faults(it)));
            file.faults.len() <= self.file.faults.len()
                && parsed(&mended) >= parsed(variants)
                && left.len() < all.len()
                && !left.contains_key(&fault.setting)
        };
        mending::candidates(self.file, &cuts, &extent).into_iter().find(works).unwrap_or_default()
    }
}

/// Of two faults of one setting, the graver counts, and then the one on the earlier line.
fn keep_first(all: &mut Faults, fault: Fault) {
    let rank = |it: &Fault| (std::cmp::Reverse(it.severity), it.place.span.start);
    if all.get(&fault.setting).is_none_or(|kept| rank(&fault) < rank(kept)) {
        all.insert(fault.setting.clone(), fault);
    }
}
