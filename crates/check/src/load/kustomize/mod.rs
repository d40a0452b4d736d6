//! Builds kustomizations with the real program.

mod image_entry;
mod layer;
mod lineage;
mod patch;
mod shortcuts;
mod staging;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use tekrun_model::{Source, yaml};

use self::image_entry::ImageEntry;
pub(super) use self::layer::{Layer, Layers};
pub(super) use self::lineage::Lineage;
use super::flux::Delivery;
use super::object::Origin;
use super::paths::{normal, relative};
use super::program::{self, Failure};
use super::{Files, Object, complaint};
use crate::{Place, Unchecked};

const ORIGIN: &str = "config.kubernetes.io/origin";

/// A kustomization as it is to be built.
pub(super) struct Build {
    pub(super) layer: Arc<Layer>,
    /// What kustomize reads in place of the layer's file.
    kustomization: Value,
    /// What a failure is reported at.
    place: Place,
}

impl Build {
    pub(super) fn of(layer: &Arc<Layer>) -> Option<Self> {
        let kustomization =
            layer.root().map(|root| Value::from(root.node)).filter(Value::is_object);
        let place = Place::top(&layer.file.as_ref()?.source);
        Some(Self { layer: layer.clone(), kustomization: kustomization?, place })
    }

    /// The kustomization that Flux makes up for a folder that has none.
    pub(super) fn generated(
        delivery: &Delivery,
        files: Vec<PathBuf>,
        bases: Vec<Arc<Layer>>,
    ) -> Self {
        let folder = delivery.folder.clone();
        let resources = files.iter().chain(bases.iter().map(|base| &base.folder));
        let resources =
            resources.map(|path| relative(&folder, path).to_string_lossy().into_owned());
        let kustomization = json!({"resources": Vec::from_iter(resources)});
        let layer = Layer { folder, files: files.into_iter().collect(), bases, ..Layer::default() };
        Self { layer: Arc::new(layer), kustomization, place: delivery.object.root().place() }
    }

    /// Flux does not lay a kustomization over the folder's, but writes its own fields into it.
    pub(super) fn for_delivery(mut self, delivery: &Delivery, layers: &mut Layers<'_>) -> Self {
        let Some(spec) = delivery.object.root().get("spec") else { return self };
        let (layer, own) = (Arc::make_mut(&mut self.layer), &mut self.kustomization);
        for (from, to) in [
            ("targetNamespace", "namespace"),
            ("namePrefix", "namePrefix"),
            ("nameSuffix", "nameSuffix"),
        ] {
            spec.str(from).into_iter().for_each(|value| own[to] = value.into());
        }
        for key in ["patches", "components"] {
            let written = own[key].as_array().into_iter().flatten().cloned();
            own[key] = written.chain(spec.list(key).map(|item| item.node.into())).collect();
        }
        layer.add_patches(spec, layers.files);
        for component in spec.list("components").filter_map(|it| it.node.as_str()) {
            layer.components.extend(layers.get(&normal(&layer.folder.join(component))));
        }
        for entry in spec.list("images").filter_map(ImageEntry::of) {
            match layer.images.iter_mut().find(|it| it.name == entry.name) {
                Some(old) => old.merge(entry),
                None => layer.images.push(entry),
            }
        }
        if spec.get("images").is_some() {
            own["images"] = layer.images.iter().map(ImageEntry::to_json).collect();
        }
        self
    }

    /// The objects that kustomize makes, or why there are none.
    pub(super) fn run(
        &self,
        files: &Files<'_>,
        is_offline: bool,
    ) -> Result<Vec<Object>, Unchecked> {
        let closure = self.layer.closure();
        let unchecked = |reason: String| Unchecked::new(self.place.clone(), reason);
        if is_offline && closure.iter().any(|layer| layer.remote.is_some()) {
            return Err(unchecked(
                "the kustomization has a remote base, and this check is offline".into(),
            ));
        }
        let output = self.output(&closure, files).map_err(|failure| {
            unchecked(format!("kustomize cannot build the kustomization: {failure}"))
        })?;
        let source = Source::new(self.place.file(), output).map_err(|error| {
            unchecked(format!("what kustomize builds cannot be read: {}", error.message))
        })?;

        let (build, mut originals) = (Arc::<Path>::from(&*self.layer.folder), HashMap::new());
        let traced = |node| {
            let mut object = Object::new(node, &source, build.clone());
            let file =
                origin_of(&object).map(|path| staging::original(&self.layer.folder.join(path)));
            let file = file.filter(|path| files.is_file(path));
            let written: &Vec<Object> = originals.entry(file.clone()).or_insert_with(|| {
                let opened = file.as_ref().and_then(|path| files.open(path).ok());
                opened.map(|it| it.objects().collect()).unwrap_or_default()
            });
            let lineage = Lineage::new(self.layer.clone(), &object, written, self.place.clone());
            object.origin = Origin::Kustomize(Arc::new(lineage));
            object.file = file.map_or_else(|| build.clone(), Into::into);
            object
        };
        Ok(yaml::parse(&source).documents.into_iter().map(traced).collect())
    }

    fn output(&self, closure: &[&Layer], files: &Files<'_>) -> Result<Vec<u8>, Failure> {
        let mut lighter = self.kustomization.clone();
        let replaced = shortcuts::take(closure, &mut lighter, files);
        let quick = (!replaced.is_empty()).then(|| self.attempt(files, lighter, replaced).ok());
        quick
            .flatten()
            .map_or_else(|| self.attempt(files, self.kustomization.clone(), Vec::new()), Ok)
    }

    fn attempt(
        &self,
        files: &Files<'_>,
        mut kustomization: Value,
        replaced: Vec<(PathBuf, String)>,
    ) -> Result<Vec<u8>, Failure> {
        kustomization["buildMetadata"] = json!(["originAnnotations"]);
        let shadow = staging::stage(files, &self.layer.folder, kustomization, replaced)?;
        let build = |program, verb| {
            let mut command = Command::new(program);
            // It is done before its garbage matters, and collecting it takes a third of its time.
            command.env("GOGC", std::env::var_os("GOGC").unwrap_or("400".into()));
            // git fetches a remote base, and could otherwise be led to a repository on this machine.
            command.env("GIT_ALLOW_PROTOCOL", "http:https:ssh");
            command.args([verb, "--load-restrictor", "LoadRestrictionsRootOnly"]);
            program::output(
                command.arg(shadow.path(&self.layer.folder)),
                b"",
                complaint::of_renderer,
            )
        };
        match build("kustomize", "build") {
            Err(Failure::Absent) => build("kubectl", "kustomize"),
            outcome => outcome,
        }
    }
}

/// The file that an object is from, unless it is generated or remote.
fn origin_of(object: &Object) -> Option<String> {
    let source = Source::new(ORIGIN, object.annotation(ORIGIN)?.node.as_str()?).ok()?;
    let origin = yaml::parse(&source).documents.pop().filter(|it| it.get("repo").is_none())?;
    Some(origin.get("path")?.as_str()?.to_owned())
}
