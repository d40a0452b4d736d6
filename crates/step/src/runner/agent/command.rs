//! Runs the command of a step, a sidecar or a probe.

use std::fs::File;
use std::io::{self, BufReader, PipeReader, Write};
use std::{env, thread};

use rustix::process::{self, Signal};

use super::terminal::Terminal;
use super::{null, set_streams};
use crate::agent::{Control, Notice, Order, receive, send};
use crate::runner::child::{Signals, pump};
use crate::runner::{Root, Step, end_background_processes, plain};
use crate::{Process, Report};

pub(super) fn serve(mut input: BufReader<File>, mut output: File) -> io::Result<()> {
    // Before any thread starts, so that none of them takes a signal.
    let signals = Signals::take_over();
    send(&mut output, &Notice::Ready(process::getuid().as_raw(), process::getgid().as_raw()))?;
    let mut order: Order = receive(&mut input)?;
    let terminal = order.terminal.map(Terminal::adopt).transpose()?;
    let keyboard = terminal.clone();
    let listener = thread::Builder::new().spawn(move || listen(input, keyboard.as_ref()))?;
    let entered = enter(&order);
    send(&mut output, &Notice::Taken(entered.clone()))?;
    if entered.is_ok() {
        complete(&mut order.process);
        let (mut framed, work) = (Framed(&output), || run(order, &signals));
        let report = match terminal {
            Some(terminal) => beside(|| terminal.show(&mut framed), work, || set_streams(&null()?)),
            None => {
                let (log, (ended, running)) = (capture_output()?, io::pipe()?);
                let finish = || {
                    drop(running);
                    Ok(())
                };
                beside(|| drop(pump(&log, &ended, &mut framed)), work, finish)
            }
        };
        send(&mut output, &Notice::Ended(report?))?;
    }
    // A daemon may drop what it has not passed on by the time that the container ends.
    listener.join().map_err(|_| io::Error::other("a thread panicked"))
}

/// Does `work` while a thread copies its output, which `finish` lets come to an end.
fn beside(
    copy: impl FnOnce() + Send,
    work: impl FnOnce() -> Report,
    finish: impl FnOnce() -> io::Result<()>,
) -> io::Result<Report> {
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, copy)?;
        let report = work();
        end_background_processes();
        finish().map(|()| report)
    })
}

fn listen(mut input: BufReader<File>, terminal: Option<&Terminal>) {
    while let Ok(control) = receive(&mut input) {
        match (control, terminal) {
            (Control::Terminate, _) => _ = process::kill_process(process::getpid(), Signal::TERM),
            (Control::Input(input), Some(terminal)) => terminal.take(input),
            (Control::Input(_), None) => {}
        }
    }
    std::process::exit(0);
}

fn enter(Order { mounts, working_dir, .. }: &Order) -> Result<(), String> {
    if let Some(wrong) = mounts.iter().find(|it| !super::mounts::is_in_place(it)) {
        return Err(format!(
            "what is mounted at {} is not its volume",
            wrong.destination.display()
        ));
    }
    env::set_current_dir(working_dir).map_err(|error| {
        format!("cannot enter the working directory {}: {error}", working_dir.display())
    })
}

/// Container runtimes take an empty `HOME` for none, and look it up in the image.
fn complete(Process { env, .. }: &mut Process) {
    env.retain(|(name, value)| name != "HOME" || !value.is_empty());
    let hostname = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let home = env::var("HOME").ok().filter(|it| !it.is_empty()).unwrap_or_else(|| "/".to_owned());
    for (name, value) in [("HOSTNAME", hostname), ("HOME", home)] {
        if env.iter().all(|(known, _)| known != name) {
            env.push((name.to_owned(), value));
        }
    }
}

/// Makes one pipe of standard output and error, which keeps their order.
fn capture_output() -> io::Result<PipeReader> {
    let (reader, writer) = io::pipe()?;
    // Opening `/dev/stdout` checks the pipe's own mode, also after a change of user.
    rustix::fs::fchmod(&writer, 0o666.into())?;
    rustix::stdio::dup2_stdout(&writer)?;
    rustix::stdio::dup2_stderr(&writer)?;
    Ok(reader)
}

fn run(Order { process, instructions, limit, .. }: Order, signals: &Signals) -> Report {
    match &instructions {
        Some(instructions) => Step { instructions, root: Root::container() }.run(process, signals),
        None => plain(&process, limit, signals).into(),
    }
}

/// Sends bytes as [`Notice::Output`].
struct Framed<'a>(&'a File);

impl Write for Framed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let head = crate::agent::line(&Notice::Output(bytes.len() as u64))?;
        self.0.write_all(&[&head, bytes].concat()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
