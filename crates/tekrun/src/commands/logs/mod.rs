//! `tekrun logs`.

mod selection;

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};

use tekrun_local::LogSource;

pub(super) use self::selection::Selection;
use super::POLL;
use crate::exit::Result;
use crate::records::{Log, Piece, Records};
use crate::term;
use crate::term::lines::{Filter, Lines};
use crate::view::containers::{self, Container, Prefixes};
use crate::view::forest::Forest;

pub(super) fn logs(
    records: &dyn Records,
    run: &str,
    task: Option<&str>,
    follow: bool,
) -> Result<()> {
    let run = records.find(run)?;
    let mut printer = Printer::new(records, follow);
    loop {
        let forest: Forest = records.family(&run)?.into_iter().collect();
        let selection = Selection::new(&forest, task, follow)?;
        match printer.print(&forest, &selection)? {
            Flow::More if follow => std::thread::sleep(POLL),
            _ => return Ok(()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    More,
    /// Everything is printed.
    Ended,
    /// Nobody reads the output any more.
    Unwanted,
}

struct Printer<'a> {
    records: &'a dyn Records,
    follow: bool,
    filter: Filter,
    prefixes: Prefixes,
    /// Decided when the first container is read.
    has_prefixes: Option<bool>,
    /// Nothing, for a log that has ended.
    readers: HashMap<LogSource, Option<Reader>>,
}

struct Reader {
    log: Box<dyn Log>,
    /// Without this the bytes pass as they are.
    lines: Option<Lines>,
}

impl<'a> Printer<'a> {
    fn new(records: &'a dyn Records, follow: bool) -> Self {
        let stdout = io::stdout();
        let filter = if stdout.is_terminal() {
            Filter::safe(term::takes_colours(&stdout))
        } else {
            Filter::Raw
        };
        let (prefixes, readers) = Default::default();
        Self { records, follow, filter, prefixes, has_prefixes: None, readers }
    }

    /// Prints what is new.
    fn print(&mut self, forest: &Forest, selection: &Selection<'_>) -> Result<Flow> {
        selection.entries.iter().for_each(|entry| self.prefixes.expect(forest, entry));
        let mut has_ended = selection.has_ended;
        for entry in &selection.entries {
            let mut is_behind = false;
            for container in containers::of(&entry.run) {
                // A step's lines come after all those of the steps before it.
                if (container.is_step && is_behind) || !container.has_started {
                    continue;
                }
                self.has_prefixes
                    .get_or_insert_with(|| selection.has_several_containers(self.follow));
                match self.copy(forest, &container)? {
                    Flow::More => (has_ended, is_behind) = (false, is_behind || container.is_step),
                    Flow::Ended => {}
                    Flow::Unwanted => return Ok(Flow::Unwanted),
                }
            }
        }
        Ok(if has_ended { Flow::Ended } else { Flow::More })
    }

    fn copy(&mut self, forest: &Forest, container: &Container) -> Result<Flow> {
        let source = &container.source;
        let slot = self.readers.entry(source.clone()).or_insert_with(|| {
            let lines = match (self.has_prefixes, self.filter) {
                (Some(true), filter) => Some(Lines::new(&self.prefixes.of(forest, source), filter)),
                (_, Filter::Raw) => None,
                (_, filter) => Some(Lines::new("", filter)),
            };
            Some(Reader { log: self.records.log(source, self.follow), lines })
        });
        let mut stdout = io::stdout().lock();
        while let Some(Reader { log, lines }) = slot {
            let mut shown = Vec::new();
            match (log.read(container.has_ended)?, lines) {
                (Piece::Pause, _) => return Ok(Flow::More),
                (Piece::Bytes(bytes), Some(lines)) => lines.push(&bytes, &mut shown),
                (Piece::Bytes(bytes), None) => shown = bytes,
                (Piece::End, lines) => {
                    lines.iter_mut().for_each(|lines| lines.finish(&mut shown));
                    *slot = None;
                }
            }
            if let Err(error) = stdout.write_all(&shown).and_then(|()| stdout.flush()) {
                return term::written(Err(error)).map(|()| Flow::Unwanted);
            }
        }
        Ok(Flow::Ended)
    }
}
