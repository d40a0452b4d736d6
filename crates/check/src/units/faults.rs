//! What is wrong with a unit's file, or with one of its drop-ins, taken alone.

use tekrun_model::Severity;

use super::syntax::{self, Cut, Parsed, Setting};
use super::{Name, settings};
use crate::Place;
use crate::text::{Traced, UNKNOWN, line_at};

/// A unit's file or a drop-in.
pub(super) struct Fragment {
    pub(super) name: Name,
    pub(super) text: Traced,
    pub(super) parsed: Parsed,
}

#[derive(Clone)]
pub(super) struct Fault {
    /// Where the setting at fault starts. A setting has one fault at most.
    pub(super) setting: (usize, String),
    /// With none it is unchecked.
    pub(super) severity: Option<Severity>,
    pub(super) place: Place,
    pub(super) unit: String,
    pub(super) problem: String,
    pub(super) remedy: String,
    /// The blank lines and the spaces that cut a command short.
    pub(super) cuts: Vec<Mendable>,
}

#[derive(Clone)]
pub(super) enum Mendable {
    /// Each line of the source that is blank itself. It has none if actions leave it blank.
    BlankLine(Option<Place>),
    Spaces(Option<Place>),
}

impl Fragment {
    /// There is none for a file that only has the name of a unit.
    pub(super) fn new(name: Name, text: Traced) -> Option<Self> {
        let parsed = syntax::parse(text.as_str());
        let is_unit = parsed.headers.iter().any(|(section, _)| name.has_section(section))
            || parsed.settings.iter().any(|it| settings::is_known(&it.key));
        let is_dbus = parsed.headers.iter().any(|(section, _)| section == "D-BUS Service");
        (is_unit && !is_dbus).then_some(Self { name, text, parsed })
    }

    pub(super) fn at(&self, offset: usize) -> Place {
        let line = line_at(self.text.as_str(), offset);
        self.text.place(offset..line.start + self.text.as_str()[line].trim_end().len())
    }

    /// `key` tells the settings of one line apart, as in JSON.
    pub(super) fn fault(
        &self,
        severity: Severity,
        setting: (usize, &str),
        at: usize,
        words: [String; 2],
    ) -> Fault {
        let [problem, remedy] = words;
        Fault {
            setting: (
                self.at(setting.0).span.start,
                format!("{} {}", self.name.title(), setting.1),
            ),
            severity: Some(severity),
            place: self.at(at),
            unit: self.name.title(),
            problem,
            remedy,
            cuts: Vec::new(),
        }
    }

    /// Where it has a statement of Terraform's or Jinja's.
    pub(super) fn foreign_statement(&self) -> Option<usize> {
        ["%{ ", "%{~", "%{if ", "%{for ", "{% ", "{%-"]
            .iter()
            .filter_map(|mark| self.text.as_str().find(mark))
            .min()
    }

    pub(super) fn faults(&self) -> Vec<Fault> {
        if let Some(at) = self.foreign_statement() {
            let words = ["it is a template, and not one of Go's".to_owned(), String::new()];
            return vec![Fault {
                severity: None,
                ..self.fault(Severity::Warning, (at, ""), at, words)
            }];
        }
        let headers = self
            .parsed
            .bad_headers
            .iter()
            .filter(|at| !self.line(**at).contains(UNKNOWN))
            .map(|&at| {
                let words = [
                    "a section header is not of the form `[Name]`, so systemd stops reading there",
                    "write the name in brackets, alone on its line",
                ];
                self.fault(Severity::Error, (at, ""), at, words.map(str::to_owned))
            });
        let settings = self.parsed.settings.iter();
        headers
            .chain(
                settings.flat_map(|it| self.of_setting(it).into_iter().chain(self.swallowed(it))),
            )
            .collect()
    }

    fn line(&self, offset: usize) -> &str {
        &self.text.as_str()[line_at(self.text.as_str(), offset)]
    }

    /// Whether systemd acts on a setting where it stands.
    pub(super) fn counts(&self, key: &str, section: Option<&str>) -> bool {
        section.is_some_and(|own| {
            self.name.has_section(own) && settings::sections_of(key).any(|it| it == own)
        })
    }

    fn of_setting(&self, setting: &Setting) -> Option<Fault> {
        let Setting { key, range, section, .. } = setting;
        let fault = |severity, at, words| self.fault(severity, (range.start, key), at, words);
        if !self.counts(key, section.as_deref()) {
            return self
                .misplaced(setting)
                .map(|words| fault(Severity::Warning, range.start, words));
        }
        if let Some(first) = setting.cuts.first() {
            let (cause, remedy) = match first {
                Cut::BlankLine(_) => (
                    "a blank line",
                    "remove the blank line, or in a template write `{{-` in the actions \
                     that leave it",
                ),
                Cut::Spaces(_) => ("a space after the backslash", "remove the space"),
                Cut::TwoBackslashes(_) => (
                    "two backslashes, which stand for one and continue nothing",
                    "end the line with one backslash",
                ),
            };
            let words = [format!("{key} is cut short by {cause}"), remedy.to_owned()];
            let cuts = setting.cuts.iter().filter_map(|cut| self.mendable(cut)).collect();
            return Some(Fault {
                place: self.place_of(first),
                cuts,
                ..fault(Severity::Error, range.start, words)
            });
        }
        let at = setting.open_quote?;
        let (severity, loss) = match &**key {
            "Environment" => (Severity::Warning, "drops the variable"),
            key if settings::is_command(key) => (Severity::Error, "refuses the command"),
            _ => return None,
        };
        let problem = format!("{key} has a quote that is never closed, so systemd {loss}");
        let remedy = "close the quote, or put a backslash before it".to_owned();
        Some(fault(severity, at, [problem, remedy]))
    }

    fn misplaced(&self, Setting { key, section, range, .. }: &Setting) -> Option<[String; 2]> {
        let homes = settings::sections_of(key);
        let own = homes.clone().find(|it| self.name.has_section(it));
        let home = own.or(homes.clone().next())?;
        // A template may have put a header in since the last one that is seen.
        let header =
            self.parsed.headers.iter().rfind(|(_, at)| *at < range.start).map_or(0, |it| it.1);
        let is_doubtful = self.text.as_str()[header..range.start]
            .lines()
            .any(|it| it.trim_start_matches([' ', '#', '[']).starts_with(UNKNOWN));
        let stands = match section {
            _ if is_doubtful => return None,
            // The bad header is the fault, and which section it was meant to start is not known.
            Some(_) if self.parsed.bad_headers.binary_search(&header).is_ok() => return None,
            Some(section) if section.starts_with("X-") => return None,
            Some(section) => format!("in the section [{section}]"),
            None => "outside any section".to_owned(),
        };
        let remedy = if own.is_some() {
            format!("put it under [{home}]")
        } else {
            format!("it belongs in a unit with a [{home}] section")
        };
        Some([format!("{key} stands {stands}, so systemd ignores it"), remedy])
    }

    fn swallowed(&self, setting: &Setting) -> Vec<Fault> {
        let lost = setting
            .swallowed
            .iter()
            .filter(|(key, _)| self.counts(key, setting.section.as_deref()));
        let fault = |(key, at): &(String, usize)| {
            let problem =
                format!("{key} follows a backslash, and so becomes an argument of {}", setting.key);
            self.fault(
                Severity::Warning,
                (*at, key),
                *at,
                [problem, "remove the backslash at the end of the line before".to_owned()],
            )
        };
        lost.map(fault).collect()
    }

    fn place_of(&self, cut: &Cut) -> Place {
        match cut {
            Cut::Spaces(spaces) => self.text.place(spaces.start - 1..spaces.end),
            Cut::TwoBackslashes(at) => self.text.place(*at..at + 2),
            // A blank line that actions leave starts in the source just after the line end before
            // it.
            Cut::BlankLine(at) => {
                let end = self.text.place(at - 1..*at);
                let after = end.span.end;
                if end.text() == "\n" {
                    Place::new(&end.source, after..after)
                } else {
                    self.text.place(*at..*at)
                }
            }
        }
    }

    fn mendable(&self, cut: &Cut) -> Option<Mendable> {
        match cut {
            Cut::Spaces(spaces) => Some(Mendable::Spaces(self.text.spelling(spaces.clone()))),
            Cut::TwoBackslashes(_) => None,
            Cut::BlankLine(at) => {
                let line = line_at(self.text.as_str(), *at);
                let end = self.text.place(line.end - 1..line.end);
                // In a quoted string, the line's end is an escape, and its spaces come before it.
                let span = if end.text() == "\\n" {
                    self.text.place(line.clone()).span.start..end.span.end
                } else {
                    end.whole_line()
                };
                let place = Place::new(&end.source, span);
                Some(Mendable::BlankLine(
                    place
                        .text()
                        .replace("\\n", "")
                        .replace("\\r", "")
                        .trim()
                        .is_empty()
                        .then_some(place),
                ))
            }
        }
    }
}
