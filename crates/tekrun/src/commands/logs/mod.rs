//! `tekrun logs`.

mod reader;
mod selection;

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};

use tekrun_local::{LogSource, Store};
use tekrun_model::Metadata;

use self::reader::Reader;
use self::selection::Selection;
use super::{POLL, cannot};
use crate::exit::Result;
use crate::term;
use crate::term::lines::{Filter, Lines};
use crate::view::containers::{self, Container, Prefixes};
use crate::view::forest::Forest;

pub(super) fn logs(store: &Store, run: &str, task: Option<&str>, follow: bool) -> Result<()> {
    let uid = store.find(run)?.metadata().uid().to_owned();
    let mut printer = Printer::new(store, follow);
    loop {
        let forest: Forest = store.family(&uid)?.into_iter().collect();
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
    store: &'a Store,
    follow: bool,
    filter: Filter,
    prefixes: Prefixes,
    /// Decided when the first container is read.
    has_prefixes: Option<bool>,
    readers: HashMap<LogSource, Reader>,
}

impl<'a> Printer<'a> {
    fn new(store: &'a Store, follow: bool) -> Self {
        let stdout = io::stdout();
        let filter = if stdout.is_terminal() {
            Filter::safe(term::takes_colours(&stdout))
        } else {
            Filter::Raw
        };
        let (prefixes, readers) = Default::default();
        Self { store, follow, filter, prefixes, has_prefixes: None, readers }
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
        let reader = self.readers.entry(source.clone()).or_insert_with(|| {
            let lines = match (self.has_prefixes, self.filter) {
                (Some(true), filter) => Some(Lines::new(&self.prefixes.of(forest, source), filter)),
                (_, Filter::Raw) => None,
                (_, filter) => Some(Lines::new("", filter)),
            };
            Reader::new(self.store.log_path(source), lines)
        });
        if reader.has_ended() {
            return Ok(Flow::Ended);
        }
        let is_last = !self.follow || (container.has_ended && !self.store.is_recording(source));
        let mut stdout = io::stdout().lock();
        let action = format!("read {}", self.store.log_path(source).display());
        for batch in reader.news(is_last).map_err(cannot(&action))? {
            let batch = batch.map_err(cannot(&action))?;
            if let Err(error) = stdout.write_all(&batch).and_then(|()| stdout.flush()) {
                return term::written(Err(error)).map(|()| Flow::Unwanted);
            }
        }
        Ok(if is_last { Flow::Ended } else { Flow::More })
    }
}
