//! `systemd-unit`: units alone, inside a machine's config, and in every branch of a template.

mod carriers;
mod faults;
mod mending;
mod name;
mod service;
mod settings;
mod syntax;
mod template;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use tekrun_model::Source;

use self::faults::{Fault, Fragment};
pub(crate) use self::name::Name;
use self::template::Choices;
pub(crate) use self::template::Template;
use crate::finding::Entry;
use crate::fix::{self, Change};
use crate::load::{File, Format, Object, paths};
use crate::text::Traced;
use crate::{Finding, Place, Rule, Unchecked};

/// For how many of a file's faults a fix, and the conditions, are worked out. Each costs renderings.
const MAX_STUDIED: usize = 32;

/// The units of a file, under one set of choices if it is a template.
struct Variant {
    choices: Choices,
    /// There are none if the rendering does not parse.
    fragments: Option<Vec<Fragment>>,
}

/// The services and their drop-ins of every file, by their unit's name.
#[derive(Default)]
struct Neighbours<'a>(HashMap<&'a str, Vec<(&'a Path, &'a Fragment)>>);

/// The faults of the units in `files`, and how many units and drop-ins there are.
pub(crate) fn judge(files: &[Arc<File>]) -> (Vec<Entry>, usize) {
    let carriers = files.par_iter().filter(|it| {
        matches!(it.format, Format::Unit(_)) || carriers::may_hold_units(it.source.text())
    });
    let explored: Vec<(&File, (Vec<Variant>, bool))> =
        carriers.map(|file| (&**file, variants(file))).collect();
    let (mut neighbours, mut count) = (Neighbours::default(), 0);
    for (file, (variants, _)) in &explored {
        let fragments = || variants.iter().flat_map(|it| it.fragments.iter().flatten());
        count += BTreeSet::from_iter(fragments().map(|it| it.name.title())).len();
        // What a template gives is not one thing that another file could build on.
        for fragment in fragments().filter(|it| variants.len() == 1 && it.name.is_service()) {
            neighbours.0.entry(&fragment.name.unit).or_default().push((&file.path, fragment));
        }
    }
    let varying = Varying::of(&explored);
    let entries = explored.par_iter().flat_map_iter(|(file, (variants, is_whole))| {
        let study = Study { file, neighbours: &neighbours, varying: &varying };
        study.entries(variants).into_iter().chain(gap(file, variants, *is_whole).map(Entry::from))
    });
    (entries.collect(), count)
}

/// The services that a template with branches has a part of, and the files that are those templates.
struct Varying<'a>(HashMap<&'a str, BTreeSet<&'a Path>>);

impl<'a> Varying<'a> {
    fn of(explored: &'a [(&'a File, (Vec<Variant>, bool))]) -> Self {
        let mut all = HashMap::<_, BTreeSet<_>>::new();
        for (file, (variants, _)) in explored.iter().filter(|(_, (variants, _))| variants.len() > 1)
        {
            for fragment in variants.iter().flat_map(|it| it.fragments.iter().flatten()) {
                all.entry(&*fragment.name.unit).or_default().insert(&*file.path);
            }
        }
        Self(all)
    }
}

/// Tells too whether they take every branch.
fn variants(file: &File) -> (Vec<Variant>, bool) {
    match &file.template {
        None => {
            (vec![Variant { choices: Choices::default(), fragments: fragments(file, None) }], true)
        }
        Some(Err(_)) => (Vec::new(), true),
        Some(Ok(template)) => {
            let (renderings, is_whole) = template.explore();
            let variant =
                |(choices, text)| Variant { choices, fragments: fragments(file, Some(text)) };
            (renderings.into_iter().map(variant).collect(), is_whole)
        }
    }
}

fn fragments(file: &File, rendering: Option<Traced>) -> Option<Vec<Fragment>> {
    let whole =
        || Traced::new(file.source.text(), Place::new(&file.source, 0..file.source.text().len()));
    let units = match (&file.format, rendering) {
        (Format::Unit(name), rendering) => vec![(name.clone(), rendering.unwrap_or_else(whole))],
        (_, None) => file.documents.iter().flat_map(carriers::units).collect(),
        (_, Some(text)) => {
            Object::all_within(text, &file.path)?.iter().flat_map(carriers::units).collect()
        }
    };
    Some(units.into_iter().filter_map(|(name, text)| Fragment::new(name, text)).collect())
}

/// What keeps some of a template's units from being seen.
fn gap(file: &File, variants: &[Variant], is_whole: bool) -> Option<Unchecked> {
    let has_units =
        matches!(file.format, Format::Unit(_)) || file.source.text().contains("[Service]");
    let reason = match file.template.as_ref().filter(|_| has_units)? {
        Err(fault) => format!("it is not a valid Go template: {fault}"),
        Ok(_) if !is_whole => "the template has too many branches to take them all".to_owned(),
        Ok(_) if variants.iter().any(|it| it.fragments.is_none()) => {
            "without its data, some of the template's branches give no YAML".to_owned()
        }
        Ok(_) => return None,
    };
    Some(Unchecked::new(Place::top(&file.source), reason))
}

struct Study<'a> {
    file: &'a File,
    neighbours: &'a Neighbours<'a>,
    varying: &'a Varying<'a>,
}

type Faults = BTreeMap<(usize, String), Fault>;

impl Study<'_> {
    fn faults(&self, fragments: &[Fragment]) -> Faults {
        let mut all = Faults::new();
        for fragment in fragments {
            let parts =
                fragment.name.is_service().then(|| self.parts_of(fragment, fragments)).flatten();
            let of_whole = parts
                .and_then(|it| service::fault(&it))
                .filter(|(part, _)| std::ptr::eq(*part, fragment));
            for fault in fragment.faults().into_iter().chain(of_whole.map(|it| it.1)) {
                keep_first(&mut all, fault);
            }
        }
        all
    }

    /// The unit's file and its drop-ins, in systemd's order, unless a template elsewhere has a say.
    fn parts_of<'f>(
        &'f self,
        fragment: &'f Fragment,
        own: &'f [Fragment],
    ) -> Option<Vec<&'f Fragment>> {
        let (name, here) = (&fragment.name, &*self.file.path);
        let named = |unit: &str| {
            let others = self
                .neighbours
                .0
                .get(unit)
                .into_iter()
                .flatten()
                .copied()
                .filter(|it| it.0 != here);
            Vec::from_iter(
                own.iter().filter(|it| it.name.unit == unit).map(|it| (here, it)).chain(others),
            )
        };
        let units = [Some(name.unit.clone()), name.template_unit()];
        let main_for = |path: &Path| {
            let mains = units
                .iter()
                .flatten()
                .map(|unit| named(unit).into_iter().filter(|it| it.1.name.drop_in.is_none()));
            let nearest =
                mains.map(|all| paths::nearest(path, all, |it| it.0)).find(|it| !it.is_empty())?;
            (nearest.len() == 1).then(|| nearest[0].1)
        };
        let main = if name.drop_in.is_none() { Some(fragment) } else { main_for(here) };
        // A machine's config stands for itself. Only files of their own add to a unit elsewhere.
        let belongs = |(path, _): &(&Path, &Fragment)| match main {
            _ if *path == here => true,
            _ if !matches!(Format::of(path), Some(Format::Unit(_))) => false,
            Some(main) => main_for(path).is_some_and(|it| std::ptr::eq(it, main)),
            None => path.parent() == here.parent(),
        };
        let mut drop_ins = Vec::from_iter(
            named(&name.unit)
                .into_iter()
                .filter(|it| it.1.name.drop_in.is_some())
                .filter(belongs)
                .map(|it| it.1),
        );
        drop_ins.sort_by_key(|it| &it.name.drop_in);
        let is_near = |path: &&Path| {
            *path != here
                && here.parent().is_some_and(|it| path.starts_with(it))
                && matches!(Format::of(path), Some(Format::Unit(Name { drop_in: Some(_), .. })))
        };
        let has_varying_part =
            self.varying.0.get(&*name.unit).is_some_and(|all| all.iter().any(is_near));
        (!has_varying_part).then(|| main.into_iter().chain(drop_ins).collect())
    }

    fn entries(&self, variants: &[Variant]) -> Vec<Entry> {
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
            let (mended, _) = self::variants(&file);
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
