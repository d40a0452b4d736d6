//! From a value that helm printed back to the chart's values, or else to its template.

use std::ops::Range;
use std::sync::Arc;

use super::marks::Marks;
use crate::Place;
use crate::load::route::{self, Route, Step};
use crate::load::{Field, Object};
use crate::text::Traced;
use crate::text::image::Parts;

pub(in crate::load) struct Lineage {
    marks: Arc<Marks>,
    /// The same document from the marked rendering.
    twin: Option<Object>,
    /// The top of its template. A packed subchart has none on disk.
    template: Option<Place>,
    chart: Place,
}

impl Lineage {
    pub(super) fn new(
        marks: Arc<Marks>,
        twin: Option<Object>,
        template: Option<Place>,
        chart: Place,
    ) -> Self {
        Self { marks, twin, template, chart }
    }

    pub(in crate::load) fn text(&self, field: Field<'_>, value: &str) -> Traced {
        // Names may hold marks too, so items are matched by their positions.
        let mut steps = Route::to(&field.object.node, &field.node.span).steps;
        for step in &mut steps {
            if let Step::Item(_, name) = step {
                *name = None;
            }
        }
        let marked =
            self.twin.as_ref().and_then(|it| route::follow(it.root(), &steps)?.node.as_str());
        let values = marked.and_then(|marked| self.marks.within(value, marked));
        let in_template = Traced::new(value, self.place(field.object, &field.node.span));
        in_template.replacing(values.unwrap_or_else(|| self.likely_values(value)))
    }

    fn likely_values(&self, image: &str) -> Vec<(Range<usize>, Traced)> {
        let value = |range: Range<usize>| Some((range.clone(), self.marks.only(&image[range])?));
        let Parts { name, tag, digest } = Parts::of(image);
        match value(0..image.len()) {
            Some(whole) => vec![whole],
            None => [Some(name), tag, digest].into_iter().flatten().filter_map(value).collect(),
        }
    }

    /// The template's line with the same key: one that also has the value, or else the one whose
    /// turn it is.
    pub(in crate::load) fn place(&self, object: &Object, span: &Range<usize>) -> Place {
        let Some(Place { source, .. }) = &self.template else { return self.chart.clone() };
        let route = Route::to(&object.node, span);
        let key = format!("{}:", route.key());
        let starts_line = |text: &str, at: usize| {
            text[..at].trim_end_matches([' ', '-']).chars().next_back().is_none_or(|it| it == '\n')
        };
        let keys_in = |text: &str| -> Vec<usize> {
            text.match_indices(&key).map(|(at, _)| at).filter(|at| starts_line(text, *at)).collect()
        };
        let written = keys_in(source.text());
        let printed = keys_in(object.source.slice(&(object.node.span.start..span.end)));
        let turn = written.get(printed.len().saturating_sub(1));

        let value = route.end.as_str().filter(|value| !route.is_key && !value.is_empty());
        let spelling = |at: &usize| {
            let (after, value) = (at + key.len(), value?);
            let start = after + source.text()[after..].lines().next()?.find(value)?;
            Some(start..start + value.len())
        };
        let candidates = || turn.into_iter().chain(&written);
        let span = candidates()
            .find_map(spelling)
            .or_else(|| candidates().next().map(|at| *at..at + key.len()));
        Place::new(source, span.unwrap_or_default())
    }
}
