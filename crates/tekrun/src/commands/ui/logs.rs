//! One container's log, on its way to the web view.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use tekrun_local::LogSource;
use tekrun_ui::{LogAddress, Output, Problem};

use crate::commands::POLL;
use crate::records::{Piece, Records};
use crate::term::lines::{Filter, Lines};
use crate::view::containers;

/// The wait after a log has given something. It doubles while the log is quiet, up to [`POLL`].
const BRIEF: Duration = Duration::from_millis(1);
/// How often the run is asked whether the container has ended.
const ASKING: Duration = Duration::from_millis(500);

pub(super) fn follow(
    records: &dyn Records,
    address: &LogAddress,
    take: &mut dyn FnMut(Output<'_>) -> ControlFlow<()>,
) -> Result<(), Problem> {
    let LogAddress { run, task, attempt, container } = address.clone();
    let source = LogSource { uid: task, attempt, container };
    // Only a container that the run has is read, as its name becomes part of a path.
    let ask = || -> Result<(bool, Instant), Problem> {
        let family = super::family(records, &run)?;
        let found = family.iter().flat_map(containers::of).find(|it| it.source == source);
        let found = found.ok_or(Problem::Refused("the run has no such container".to_owned()))?;
        Ok((found.has_ended, Instant::now()))
    };
    let (mut has_ended, mut asked) = ask()?;
    let mut log = records.log(&source, !has_ended || records.is_recording(&source));
    let (mut lines, mut wait) = (Lines::new("", Filter::Colours), BRIEF);
    loop {
        let (piece, mut whole) = (log.read(has_ended)?, Vec::new());
        match &piece {
            Piece::Bytes(bytes) => {
                lines.push(bytes, &mut whole);
                wait = BRIEF;
            }
            Piece::End => lines.finish(&mut whole),
            Piece::Pause => {
                std::thread::sleep(wait);
                wait = POLL.min(2 * wait);
                if !has_ended && asked.elapsed() > ASKING {
                    (has_ended, asked) = match ask() {
                        Err(Problem::Broken(_)) => (false, Instant::now()),
                        answer => answer?,
                    };
                }
            }
        }
        let (whole, unfinished) = (String::from_utf8_lossy(&whole), lines.unfinished());
        let flow = take(Output { lines: &whole, unfinished: unfinished.as_deref() });
        if flow.is_break() || matches!(piece, Piece::End) {
            return log.loss().map_or(Ok(()), |why| Err(Problem::Broken(why.to_owned())));
        }
    }
}
