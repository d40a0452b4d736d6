//! From a value that kustomize printed back to the line that gave it.
//!
//! kustomize says only which file an object is from. So each place that could have given the value
//! is tried, latest first, and is believed only if it leads to what was printed.

use std::ops::Range;
use std::sync::Arc;

use super::layer::Layer;
use crate::Place;
use crate::load::route::{self, Route, Step};
use crate::load::{Field, Object};
use crate::text::Traced;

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
        let mut kin = Vec::from_iter(written.iter().rev().filter(|it| it.kind() == built.kind()));
        let mut lineage = Self { top, original: kin.first().copied().cloned(), fallback };
        if kin.len() > 1 {
            let chains = lineage.chains();
            // Flux may add to a name too, which no layer's file shows.
            kin.sort_by_cached_key(|it| {
                let renamed = chains.iter().filter_map(|chain| names(chain, it.name()).pop());
                let likeness =
                    renamed.map(|name| built.name().contains(&name).then_some(name.len())).max();
                (likeness, it.namespace() == built.namespace())
            });
            lineage.original = kin.pop().cloned();
        }
        lineage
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
                    let overridden = entries.fold(written.clone(), |old, entry| entry.apply(old));
                    [overridden, written].into_iter().find(|text| text.as_str() == value)
                },
            )
        };
        let mention = || mention(chains.first()?, value);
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

    /// The end of a route in the object's file or in a patch, or else as near to it as the file
    /// goes.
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
        let names = names(&chain, original.name());
        let patches = chain
            .iter()
            .rev()
            .flat_map(|it| &it.patches)
            .filter(|it| it.may_apply(original, &names));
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
        let (mut all, names) =
            (Vec::new(), names(chain, self.original.as_ref().unwrap_or(built).name()));
        for (position, layer) in chain.iter().enumerate().rev() {
            let patches = layer.patches.iter().rev().filter(|it| it.may_apply(built, &names));
            all.extend(patches.filter_map(|it| it.value(steps)).map(|it| (position, it)));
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

/// The names that an object has in turn.
fn names(chain: &[&Layer], first: &str) -> Vec<String> {
    let later = chain.iter().scan(first.to_owned(), |name, layer| {
        *name = layer.rename(name);
        Some(name.clone())
    });
    [first.to_owned()].into_iter().chain(later).collect()
}

/// A value that a kustomization itself gives, as in `commonAnnotations` or a generator's
/// `KEY=VALUE`, or that it copies from elsewhere.
fn mention(chain: &[&Layer], value: &str) -> Option<Traced> {
    let copied = chain.iter().rev().flat_map(|it| &it.copied_from).flat_map(|file| &file.documents);
    let roots = chain.iter().rev().filter_map(|layer| layer.root()).chain(copied.map(Object::root));
    roots.flat_map(Field::descendants).find_map(|(_, field)| {
        let before = field
            .node
            .as_str()?
            .strip_suffix(value)
            .filter(|it| it.is_empty() || it.ends_with('='))?;
        Some(field.text()?.replacing([(0..before.len(), Traced::empty(field.place()))]))
    })
}
