//! From a value that kustomize printed back to the line that gave it.
//!
//! kustomize says only which file an object is from. So each place that could have given the value
//! is tried, latest first, and is believed only if it leads to what was printed.

use std::ops::Range;
use std::sync::Arc;

use super::layer::{ImageEntry, Layer, Patch};
use crate::Place;
use crate::load::route::{self, Route, Step};
use crate::load::{Field, Object};
use crate::text::image::{self, Parts};
use crate::text::{Traced, Via};

/// How many ways from the top kustomization to one file are tried.
const MAX_CHAINS: usize = 16;
const MAX_VISITS: usize = 10_000;

pub(in crate::load) struct Lineage {
    top: Arc<Layer>,
    /// The object as its file has it.
    original: Option<Object>,
    fallback: Place,
}

/// The layers that act on an object, in the order in which they do.
type Chain<'a> = Vec<&'a Layer>;

impl Lineage {
    /// `written` holds the objects of the file that `built` is from.
    pub(super) fn new(
        top: Arc<Layer>,
        built: &Object,
        written: &[Object],
        fallback: Place,
    ) -> Self {
        let kin = written.iter().rev().filter(|it| it.kind() == built.kind());
        // A layer may have added a prefix or a suffix.
        let likeness = |it: &&Object| {
            let name = built.name().contains(it.name()).then_some(it.name().len());
            (name, it.namespace() == built.namespace())
        };
        Self { top, original: kin.max_by_key(likeness).cloned(), fallback }
    }

    /// The same value in the object's own file.
    pub(in crate::load) fn original(&self, field: Field<'_>) -> Option<Field<'_>> {
        let route = Route::to(&field.object.node, &field.node.span);
        route::follow(self.original.as_ref()?.root(), &route.steps)
    }

    pub(in crate::load) fn text(&self, field: Field<'_>, value: &str) -> Traced {
        let route = Route::to(&field.object.node, &field.node.span);
        let chains = self.chains();
        let through = |chain: &Chain<'_>| {
            self.writers(chain, field.object, &route.steps).into_iter().find_map(
                |(layer, written)| {
                    let entries = chain[layer..].iter().flat_map(|it| &it.images);
                    let written = written.text()?;
                    let overridden = entries.fold(written.clone(), overridden);
                    [overridden, written].into_iter().find(|text| text.as_str() == value)
                },
            )
        };
        let mention = || mention(chains.first()?, value)?.text();
        (chains.iter().find_map(through).or_else(mention))
            .unwrap_or_else(|| Traced::new(value, self.nearest(&route)))
    }

    pub(in crate::load) fn place(&self, built: &Object, span: &Range<usize>) -> Place {
        let route = Route::to(&built.node, span);
        let value = built.root().with(route.end).scalar().filter(|_| !route.is_key);
        let Some(value) = value else { return self.nearest(&route) };
        let value = built.unsubstituted.get(&route.end.span.start).map_or(&*value, |it| it);
        // A span within a long string is found again by its text.
        let part = built.source.slice(span);
        let start = value.find(part).unwrap_or(0);
        self.text(built.root().with(route.end), value)
            .place(start..value.len().min(start + part.len()))
    }

    /// The end of a route in the object's file or in a patch, or else as near to it as the file goes.
    fn nearest(&self, route: &Route<'_>) -> Place {
        let Some(original) = &self.original else { return self.fallback.clone() };
        let place = |root: Field<'_>, steps: &[Step<'_>]| match steps {
            [above @ .., Step::Key(key)] => {
                let parent = route::follow(root, above)?;
                parent.get(key).map(|_| parent.key_place(key))
            }
            _ => route::follow(root, steps).map(Field::place),
        };
        let chain = self.chains().into_iter().next().unwrap_or_default();
        let patches =
            chain.iter().rev().flat_map(|it| &it.patches).filter(|it| it.may_apply(original));
        let mut whole = [original].into_iter().chain(patches.map(|patch| &patch.body));
        (whole.find_map(|it| place(it.root(), &route.steps)))
            .or_else(|| {
                (0..route.steps.len())
                    .rev()
                    .find_map(|it| place(original.root(), &route.steps[..it]))
            })
            .unwrap_or_else(|| self.fallback.clone())
    }

    /// Whatever sets the value at `steps`, latest first, each with the position of its layer.
    fn writers<'a>(
        &'a self,
        chain: &[&'a Layer],
        built: &Object,
        steps: &[Step<'_>],
    ) -> Vec<(usize, Field<'a>)> {
        let mut all = Vec::new();
        for (position, layer) in chain.iter().enumerate().rev() {
            let mut patches =
                Vec::from_iter(layer.patches.iter().rev().filter(|it| it.may_apply(built)));
            let name = self.original.as_ref().unwrap_or(built).name();
            patches.sort_by_key(|patch| patch.name.as_ref().is_some_and(|it| it != name));
            all.extend(patches.iter().filter_map(|it| it.value(steps)).map(|it| (position, it)));
        }
        let own = self.original.as_ref().and_then(|it| route::follow(it.root(), steps));
        all.extend(own.map(|field| (0, field)));
        all
    }

    fn chains(&self) -> Vec<Chain<'_>> {
        let file = self.original.as_ref().map(|it| &*it.file);
        let (mut chains, mut unvisited) = (Vec::new(), vec![vec![&*self.top]]);
        for _ in 0..MAX_VISITS {
            let Some(way) = unvisited.pop().filter(|_| chains.len() < MAX_CHAINS) else { break };
            let Some(&last) = way.last() else { break };
            if file.is_none_or(|file| last.files.contains(file)) {
                chains.push(way.iter().rev().flat_map(|layer| with_components(layer)).collect());
            }
            let inner = last.bases.iter().chain(&last.components).rev();
            unvisited.extend(inner.map(|inner| [&way[..], &[&**inner]].concat()));
        }
        chains
    }
}

/// A layer's components act before it does.
fn with_components(layer: &Layer) -> Chain<'_> {
    let components = layer.components.iter().flat_map(|it| it.closure().into_iter().rev());
    components.filter(|it| it.is_component()).chain([layer]).collect()
}

/// A value that a kustomization itself gives, as in `commonAnnotations`.
fn mention<'a>(chain: &[&'a Layer], value: &str) -> Option<Field<'a>> {
    let fields = chain.iter().rev().filter_map(|layer| layer.root()).flat_map(Field::descendants);
    fields.map(|(_, field)| field).find(|field| field.node.as_str() == Some(value))
}

/// An entry that gives a tag or a digest drops both of the old ones.
fn overridden(old: Traced, entry: &ImageEntry) -> Traced {
    let parts = Parts::of(old.as_str());
    if old.as_str()[parts.name.clone()] != entry.name {
        return old;
    }
    let part = |range: Range<usize>| {
        let mut part = Traced::empty(old.home().clone());
        part.append(&old, range);
        part
    };
    let name = entry.new_name.clone().unwrap_or_else(|| part(parts.name));
    let (tag, digest) = match (&entry.new_tag, &entry.digest) {
        (None, None) => (parts.tag.map(part), parts.digest.map(part)),
        (tag, digest) => (tag.clone(), digest.clone()),
    };
    image::join(name, tag.as_ref(), digest.as_ref()).via(&Via::Override(entry.place.clone()))
}

impl Patch {
    /// A target's name and kind are regular expressions.
    fn may_apply(&self, object: &Object) -> bool {
        let is_pattern = |text: &str| text.contains(['*', '+', '|', '[', '?']);
        self.kind.as_ref().is_none_or(|kind| kind == object.kind() || is_pattern(kind))
            && self
                .name
                .as_ref()
                .is_none_or(|name| object.name().contains(name) || is_pattern(name))
    }

    fn value(&self, steps: &[Step<'_>]) -> Option<Field<'_>> {
        let of_operation = |operation: Field<'_>| {
            let pointer: Vec<&str> = operation.str("path")?.split('/').skip(1).collect();
            let (above, below) = steps.split_at_checked(pointer.len())?;
            let is_same = |(token, step): (&&str, &Step<'_>)| match step {
                Step::Key(key) => token.replace("~1", "/").replace("~0", "~") == *key,
                Step::Item(index, _) => *token == "-" || *token == index.to_string(),
            };
            pointer.iter().zip(above).all(is_same).then_some(below)
        };
        let operations = Vec::from_iter(self.body.root().items()).into_iter().rev();
        (operations.filter_map(|it| route::follow(it.get("value")?, of_operation(it)?)).next())
            .or_else(|| route::follow(self.body.root(), steps))
    }
}
