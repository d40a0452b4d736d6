//! Decides what is built with what, so that each object is seen as a cluster would get it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::file::{File, KUSTOMIZATIONS};
use super::flux::{self, Delivery, Flux};
use super::kustomize::{Build, Layer, Layers};
use super::{Files, Object, helm};
use crate::{Place, Unchecked};

/// How many Flux Kustomizations may apply one another in a row.
const MAX_WAVES: usize = 32;

enum Work {
    File(Arc<File>),
    Kustomization(Build),
    Chart(PathBuf),
}

type Job = (Work, Option<Arc<Delivery>>);

#[derive(Default)]
pub(super) struct Built {
    pub(super) objects: Vec<Object>,
    pub(super) deliveries: Vec<Arc<Delivery>>,
    pub(super) unchecked: Vec<Unchecked>,
}

struct Planner<'a> {
    files: &'a Files<'a>,
    layers: Layers<'a>,
    /// The manifests that no kustomization or chart takes in.
    loose: BTreeMap<&'a Path, &'a Arc<File>>,
    /// The kustomizations that no other includes, by their folders.
    tops: BTreeMap<PathBuf, Arc<Layer>>,
    /// The folders that Flux applies.
    targets: HashSet<PathBuf>,
    seen: HashSet<(PathBuf, String)>,
    /// The folders of every kustomization that has been part of a build.
    used: HashSet<PathBuf>,
}

/// `listed` leaves out the files that charts take in.
pub(super) fn build(
    files: &Files<'_>,
    listed: &[Arc<File>],
    charts: &BTreeSet<PathBuf>,
    is_offline: bool,
) -> Built {
    let written: Vec<Object> = listed.iter().flat_map(|file| file.objects()).collect();
    let flux = Flux::new(files, &written);
    let mut waiting: Vec<Delivery> = written.iter().filter_map(|it| flux.delivery(it)).collect();
    let mut planner = Planner::new(files, listed, &waiting);

    let (loose, tops) = planner.members(None);
    let mut jobs = planner.apart(loose, &tops, None);
    jobs.extend(charts.iter().map(|folder| (Work::Chart(folder.clone()), None)));
    let (mut built, mut waves) = (Built::default(), 0);
    loop {
        let outcomes: Vec<_> = jobs.par_iter().map(|job| run(job, files, is_offline)).collect();
        let mut found = Vec::new();
        for outcome in outcomes {
            let objects = outcome.map_err(|gap| built.unchecked.push(gap)).unwrap_or_default();
            found.extend(objects.iter().filter_map(|object| flux.delivery(object)));
            built.objects.extend(objects);
        }
        waves += 1;
        found.retain(|it| waves < MAX_WAVES && planner.seen.insert(it.fingerprint()));
        if found.is_empty() {
            let done: HashSet<_> = built.deliveries.iter().map(|done| &done.folder).collect();
            waiting.retain(|delivery| !done.contains(&delivery.folder));
            found = unprompted(&mut waiting);
            planner.seen.extend(found.iter().map(Delivery::fingerprint));
        }
        if found.is_empty() {
            break;
        }
        let found = Vec::from_iter(found.into_iter().map(Arc::new));
        jobs = found.iter().flat_map(|delivery| planner.deliver(delivery)).collect();
        built.deliveries.extend(found);
    }
    built.unchecked.extend(planner.unused_components());
    let strays = written.iter().filter_map(|object| flux::stray_path(files.scopes, object));
    built.unchecked.extend(strays);
    built
}

/// The Flux Kustomizations that no other will yield: they apply themselves, or a build failed.
fn unprompted(waiting: &mut Vec<Delivery>) -> Vec<Delivery> {
    let folders: BTreeSet<PathBuf> = waiting.iter().map(|it| it.folder.clone()).collect();
    let applies_itself = |it: &mut Delivery| it.object.file.starts_with(&it.folder);
    let is_outside = |it: &mut Delivery| !it.object.file.ancestors().any(|it| folders.contains(it));
    let mut first: Vec<Delivery> = waiting.extract_if(.., applies_itself).collect();
    if first.is_empty() {
        first.extend(waiting.extract_if(.., is_outside));
    }
    if first.is_empty() { std::mem::take(waiting) } else { first }
}

fn run(
    (work, delivery): &Job,
    files: &Files<'_>,
    is_offline: bool,
) -> Result<Vec<Object>, Unchecked> {
    let mut objects = match work {
        Work::File(file) => super::objects_of(file)?,
        Work::Kustomization(build) => build.run(files, is_offline)?,
        Work::Chart(folder) => helm::render(folder, files)?,
    };
    for (object, delivery) in objects.iter_mut().zip(delivery.iter().cycle()) {
        delivery.variables.apply(object);
        (object.build, object.delivery) =
            (delivery.folder.as_path().into(), Some(delivery.clone()));
    }
    Ok(objects)
}

impl<'a> Planner<'a> {
    fn new(files: &'a Files<'a>, listed: &'a [Arc<File>], deliveries: &[Delivery]) -> Self {
        let mut layers = Layers::new(files);
        let is_kustomization =
            |path: &&Path| KUSTOMIZATIONS.iter().any(|name| path.ends_with(name));
        let folders =
            listed.iter().map(|it| &*it.path).filter(is_kustomization).filter_map(Path::parent);
        let all: Vec<Arc<Layer>> = folders.filter_map(|folder| layers.get(folder)).collect();
        let (mut included, mut taken) = (HashSet::new(), HashSet::new());
        for closure in all.iter().map(|layer| layer.closure()) {
            included.extend(closure.iter().skip(1).map(|layer| &layer.folder));
            taken.extend(closure.iter().flat_map(|layer| &layer.files).map(PathBuf::as_path));
        }
        let tops = all.iter().filter(|layer| !included.contains(&layer.folder));
        let targets =
            deliveries.iter().map(|it| it.folder.clone()).filter(|it| files.is_in_scope(it));
        Self {
            files,
            layers,
            loose: listed
                .iter()
                .map(|it| (&*it.path, it))
                .filter(|it| !taken.contains(it.0))
                .collect(),
            tops: tops.map(|layer| (layer.folder.clone(), layer.clone())).collect(),
            targets: targets.collect(),
            seen: HashSet::new(),
            used: HashSet::new(),
        }
    }

    /// The folder whose made-up kustomization takes a path in, if Flux applies the path at all.
    fn target_of<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let has_own =
            |folder: &Path| KUSTOMIZATIONS.iter().any(|it| self.files.is_file(&folder.join(it)));
        let target = path.ancestors().find(|folder| self.targets.contains(*folder))?;
        let mut between = path.ancestors().skip(1).take_while(|folder| folder.starts_with(target));
        (!between.any(has_own)).then_some(target)
    }

    /// What lies in a folder that Flux applies, or with none what Flux does not apply.
    fn members(&self, target: Option<&Path>) -> (Vec<Arc<File>>, Vec<Arc<Layer>>) {
        // The paths within a folder follow it in the maps' order, so no others are looked at.
        let folder = target.unwrap_or(Path::new(""));
        let onward = (Bound::Included(folder), Bound::Unbounded);
        let loose = (self.loose.range::<Path, _>(onward))
            .take_while(|(path, _)| path.starts_with(folder))
            .filter(|(path, _)| self.target_of(path) == target)
            .map(|(_, file)| Arc::clone(file));
        let tops = (self.tops.range::<Path, _>(onward))
            .take_while(|(path, _)| path.starts_with(folder))
            .filter(|(path, top)| !top.is_component() && self.target_of(path) == target)
            .map(|(_, top)| Arc::clone(top));
        (loose.collect(), tops.collect())
    }

    fn apart(
        &mut self,
        loose: Vec<Arc<File>>,
        tops: &[Arc<Layer>],
        by: Option<&Arc<Delivery>>,
    ) -> Vec<Job> {
        let builds = Vec::from_iter(tops.iter().filter_map(Build::of).map(|it| self.record(it)));
        loose.into_iter().map(Work::File).chain(builds).map(|work| (work, by.cloned())).collect()
    }

    fn record(&mut self, build: Build) -> Work {
        self.used.extend(build.layer.closure().iter().map(|layer| layer.folder.clone()));
        Work::Kustomization(build)
    }

    fn deliver(&mut self, delivery: &Arc<Delivery>) -> Vec<Job> {
        if !self.files.is_in_scope(&delivery.folder) {
            return Vec::new();
        }
        let (build, mut jobs) = match self.layers.get(&delivery.folder) {
            Some(layer) => (Build::of(&layer), Vec::new()),
            None => {
                let (loose, tops) = self.members(Some(&delivery.folder));
                if !delivery.transforms() {
                    return self.apart(loose, &tops, Some(delivery));
                }
                let is_sound =
                    |it: &Arc<File>| it.faults.is_empty() && it.objects().next().is_some();
                let (sound, others): (Vec<_>, Vec<_>) = loose.into_iter().partition(is_sound);
                let paths = sound.iter().map(|file| file.path.to_path_buf()).collect();
                let is_empty = sound.is_empty() && tops.is_empty();
                let build = (!is_empty).then(|| Build::generated(delivery, paths, tops));
                (build, self.apart(others, &[], None))
            }
        };
        if let Some(build) = build {
            let build = build.for_delivery(delivery, &mut self.layers);
            jobs.push((self.record(build), Some(delivery.clone())));
        }
        jobs
    }

    fn unused_components(&self) -> impl Iterator<Item = Unchecked> {
        let unused =
            self.tops.values().filter(|it| it.is_component() && !self.used.contains(&it.folder));
        unused.filter_map(|layer| layer.file.as_ref()).map(|file| {
            Unchecked::new(
                Place::top(&file.source),
                "no kustomization in the files uses this component",
            )
        })
    }
}
