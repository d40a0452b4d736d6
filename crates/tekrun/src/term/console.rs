//! Joins the user's terminal to a container's.

use std::io::{self, Read, Write};

use rustix::termios::{self, OptionalActions, Termios};
use tekrun_local::{Input, Screen, WindowSize};
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

/// Ctrl-D, by which a terminal ends its input.
const END_OF_INPUT: u8 = 4;

pub(crate) fn size() -> WindowSize {
    let size = termios::tcgetwinsize(io::stdin()).or_else(|_| termios::tcgetwinsize(io::stdout()));
    let size = size.ok().filter(|it| it.ws_row > 0 && it.ws_col > 0);
    size.map_or(WindowSize { rows: 24, columns: 80 }, |it| WindowSize {
        rows: it.ws_row,
        columns: it.ws_col,
    })
}

/// While this lives, every key goes to the container as it is, Ctrl-C among them.
struct Raw(Termios);

impl Raw {
    fn enter() -> Option<Self> {
        let before = termios::tcgetattr(io::stdin()).ok()?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Drain, &raw).ok().map(|()| Self(before))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}

/// This blocks, and ends only with the input or the process.
fn pass_keys_on(input: &mpsc::Sender<Input>) {
    let mut keys = [0; 1024];
    while let Ok(count @ 1..) = io::stdin().read(&mut keys) {
        if input.blocking_send(Input::Keys(keys[..count].to_vec())).is_err() {
            return;
        }
    }
    // A shell drops one that it finds when it starts to edit a line, so it is typed until it takes.
    while input.blocking_send(Input::Keys(vec![END_OF_INPUT])).is_ok() {
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
}

/// Shows the screen to its end.
pub(crate) async fn attend(mut screen: Screen, input: mpsc::Sender<Input>) -> io::Result<()> {
    let (mut resizes, _raw) = (signal(SignalKind::window_change())?, Raw::enter());
    let keys = input.clone();
    std::thread::Builder::new().spawn(move || pass_keys_on(&keys))?;
    let follow_size = async {
        while input.send(Input::Resize(size())).await.is_ok() && resizes.recv().await.is_some() {}
        std::future::pending().await
    };
    let show = async {
        let mut bytes = vec![0; 16 << 10];
        while let count @ 1.. = screen.read(&mut bytes).await? {
            let mut stdout = io::stdout().lock();
            stdout.write_all(&bytes[..count]).and_then(|()| stdout.flush())?;
        }
        Ok(())
    };
    tokio::select! { shown = show => shown, never = follow_size => never }
}
