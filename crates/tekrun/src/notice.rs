//! Errors, warnings and notes, drawn as a compiler draws them.

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Renderer, Snippet};
use tekrun_model::{Diagnostic, suggest};

use crate::secrets;
use crate::term::{self, text};

/// A longer line, such as JSON without line ends, gets no excerpt. Drawing it once for each of its
/// faults would take time that grows with the square of its length.
const MAX_EXCERPT_BYTES: usize = 2000;

/// Something to tell the user, with the places in their files that it is about.
#[derive(Debug)]
pub(crate) struct Notice {
    level: Level<'static>,
    message: String,
    /// Each with its label. The first is the one at fault.
    places: Vec<(Diagnostic, &'static str)>,
    footers: Vec<(Level<'static>, String)>,
}

impl Notice {
    fn new(level: Level<'static>, message: String) -> Self {
        Self { level, message, places: Vec::new(), footers: Vec::new() }
    }

    pub(crate) fn error(message: impl Into<String>) -> Self {
        Self::new(Level::ERROR, message.into())
    }

    pub(crate) fn warning(message: impl Into<String>) -> Self {
        Self::new(Level::WARNING, message.into())
    }

    pub(crate) fn note(message: impl Into<String>) -> Self {
        Self::new(Level::NOTE, message.into())
    }

    /// Points at the place of a diagnostic, whose words are not used.
    pub(crate) fn at(mut self, place: Diagnostic, label: &'static str) -> Self {
        self.places.push((place, label));
        self
    }

    /// Adds a remedy.
    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.footers.push((Level::HELP, help.into()));
        self
    }

    /// Adds a fact.
    pub(crate) fn detail(mut self, detail: impl Into<String>) -> Self {
        self.footers.push((Level::NOTE, detail.into()));
        self
    }

    /// Adds the one of `known` that was probably meant, or else lists them.
    pub(crate) fn choosing_from(self, written: &str, known: &[&str]) -> Self {
        match suggest(written, known.iter().copied()) {
            Some(name) => self.help(format!("did you mean `{name}`?")),
            None if known.is_empty() => self,
            None => self.help(format!("the choices are {}", quoted(known))),
        }
    }

    pub(crate) fn into_warning(self) -> Self {
        Self { level: Level::WARNING, ..self }
    }

    pub(crate) fn is_error(&self) -> bool {
        self.level == Level::ERROR
    }

    pub(crate) fn print(&self) {
        term::say(&self.render());
    }

    /// Whole lines, in colour, with Secrets masked.
    pub(crate) fn render(&self) -> String {
        let shown = |words: &str| text::lines(&secrets::mask(words));
        let title = self.level.clone().secondary_title(shown(&self.message));
        let places = self.places.iter().zip(0..).map(|((place, label), position)| {
            let kind =
                if position == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
            excerpt(place, label, kind)
        });
        let footers = self.footers.iter().map(|(level, it)| level.clone().message(shown(it)));
        let renderer = match term::size() {
            Some(size) => Renderer::styled().term_width(size.columns.max(40)),
            None => Renderer::styled(),
        };
        let drawn = renderer.render(&[title.elements(places).elements(footers)]);
        drawn + if self.places.is_empty() { "\n" } else { "\n\n" }
    }
}

/// The lines of a place and no others, which might be a Secret's.
fn excerpt<'a>(place: &'a Diagnostic, label: &'a str, kind: AnnotationKind) -> Element<'a> {
    let source = &place.source;
    let path = text::line(source.name());
    let (line, column) = place.position();
    let start = source.text().floor_char_boundary(place.span.start);
    let span = source.line_span(start);
    let first = span.start;
    let is_shown = !place.sensitive && span.len() <= MAX_EXCERPT_BYTES;
    let shown = if is_shown { source.slice(&span).trim_end() } else { "" };
    // The renderer draws ASCII's control characters as pictures, but passes the others on.
    let is_drawable = !shown.contains(|c: char| c.is_control() && !c.is_ascii());
    if secrets::mask(shown) != shown || shown.is_empty() || !is_drawable {
        return Origin::path(path).line(line).char_column(column).into();
    }
    let within = |offset: usize| shown.floor_char_boundary(offset.saturating_sub(first));
    let mark = kind.span(within(start)..within(place.span.end.max(start)));
    let mark = mark.label(Some(label).filter(|label| !label.is_empty()));
    Snippet::source(shown).line_start(line).path(path).annotation(mark).into()
}

impl From<Diagnostic> for Notice {
    fn from(diagnostic: Diagnostic) -> Self {
        let level = if diagnostic.is_error() { Level::ERROR } else { Level::WARNING };
        let notice = Self::new(level, diagnostic.message.clone());
        diagnostic.help.iter().fold(notice, Self::help).at(diagnostic, "")
    }
}

/// Writes names as `` `a`, `b` ``, and only counts those past a screenful.
pub(crate) fn quoted(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 20;
    let shown: Vec<_> = names.iter().take(MOST).map(|it| format!("`{}`", it.as_ref())).collect();
    match names.len().saturating_sub(MOST) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
