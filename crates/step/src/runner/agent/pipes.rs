//! Pipes for a user's command that has no terminal, whose bytes travel as any other message does.

use std::io::{self, PipeReader, Write};
use std::sync::mpsc;
use std::thread;

use crate::terminal::Pipes;

/// Makes a new pipe of each of this process's three streams, and gives its output and its errors.
///
/// What is sent to the sender goes to its input, which ends when the sender is dropped. `on_written`
/// is called after each piece.
pub(super) fn adopt(
    on_written: impl Fn() -> io::Result<()> + Send + 'static,
) -> io::Result<(mpsc::Sender<Vec<u8>>, [PipeReader; 2])> {
    let (Pipes { mut input, output, error }, [stdin, stdout, stderr]) = Pipes::new()?;
    rustix::stdio::dup2_stdin(stdin)?;
    rustix::stdio::dup2_stdout(stdout)?;
    rustix::stdio::dup2_stderr(stderr)?;

    // A thread of its own, as a command that reads nothing must not keep other messages back.
    let (sender, pieces) = mpsc::channel::<Vec<u8>>();
    let feed = move || {
        pieces.iter().try_for_each(|piece| input.write_all(&piece).and_then(|()| on_written()))
    };
    thread::Builder::new().spawn(feed)?;
    Ok((sender, [output, error]))
}
