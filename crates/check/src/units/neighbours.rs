//! Which unit a drop-in adds to, where the two are in different files.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::faults::Fragment;
use super::{Name, Variant, service};
use crate::load::{Format, paths};

type Sited<'a> = (&'a Path, &'a Fragment);

/// The services and their drop-ins of every file, by their unit's name.
#[derive(Default)]
pub(super) struct Neighbours<'a> {
    settled: HashMap<&'a str, Vec<Sited<'a>>>,
    /// The templates whose branches differ in what they start.
    varying: HashMap<&'a str, BTreeSet<&'a Path>>,
}

impl<'a> Neighbours<'a> {
    pub(super) fn add(&mut self, path: &'a Path, variants: &'a [Variant]) {
        let mut forms = HashMap::<String, Vec<&Fragment>>::new();
        let fragments = variants.iter().flat_map(|it| it.fragments.iter().flatten());
        fragments
            .filter(|it| it.name.is_service())
            .for_each(|it| forms.entry(it.name.title()).or_default().push(it));
        for all in forms.values() {
            let first = all[0];
            if all.iter().all(|it| service::outline(it) == service::outline(first)) {
                self.settled.entry(&first.name.unit).or_default().push((path, first));
            } else {
                self.varying.entry(&first.name.unit).or_default().insert(path);
            }
        }
    }

    /// The unit's file and its drop-ins, in systemd's order, unless a template elsewhere has a say.
    /// `own` are the fragments of the file `here`, of which `fragment` is one.
    pub(super) fn parts_of<'f>(
        &'f self,
        (here, fragment): Sited<'f>,
        own: &'f [Fragment],
    ) -> Option<Vec<&'f Fragment>> {
        let name = &fragment.name;
        let named = |unit: &str, is_drop_in: bool| {
            let others =
                self.settled.get(unit).into_iter().flatten().copied().filter(|it| it.0 != here);
            let all =
                own.iter().filter(|it| it.name.unit == unit).map(|it| (here, it)).chain(others);
            Vec::from_iter(all.filter(|(_, it)| it.name.drop_in.is_some() == is_drop_in))
        };
        let units = [Some(name.unit.clone()), name.template_unit()];
        let main_for = |path: &Path| {
            let mut nearest = units
                .iter()
                .flatten()
                .map(|unit| paths::nearest(path, named(unit, false), |it| it.0));
            nearest.find(|it| !it.is_empty()).filter(|it| it.len() == 1).map(|it| it[0].1)
        };
        let main = if name.drop_in.is_none() { Some(fragment) } else { main_for(here) };

        // A machine's config stands for itself. Only files of their own add to a unit elsewhere.
        let belongs = |(path, _): &Sited<'_>| match main {
            _ if *path == here => true,
            _ if !is_drop_in(path) => false,
            Some(main) => main_for(path).is_some_and(|it| std::ptr::eq(it, main)),
            None => path.parent() == here.parent(),
        };
        let mut drop_ins =
            Vec::from_iter(named(&name.unit, true).into_iter().filter(belongs).map(|it| it.1));
        drop_ins.sort_by_key(|it| &it.name.drop_in);
        let is_near = |path: &&Path| {
            *path != here
                && is_drop_in(path)
                && here.parent().is_some_and(|it| path.starts_with(it))
        };
        let has_varying_part =
            self.varying.get(&*name.unit).is_some_and(|all| all.iter().any(is_near));
        (!has_varying_part).then(|| main.into_iter().chain(drop_ins).collect())
    }
}

fn is_drop_in(path: &Path) -> bool {
    matches!(Format::of(path), Some(Format::Unit(Name { drop_in: Some(_), .. })))
}
