//! A terminal of the container's own, whose keys and screen travel as any other message does.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::thread;

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, OptionalActions, Winsize};

use crate::agent::Window;

#[derive(Clone)]
pub(super) struct Terminal {
    master: Arc<File>,
    keys: mpsc::Sender<Vec<u8>>,
}

impl Terminal {
    /// Makes a new terminal the controlling one of this process, and its three streams.
    pub(super) fn adopt(window: Window) -> io::Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = Arc::new(File::from(pty::openpt(flags)?));
        pty::unlockpt(&master)?;
        let own = pty::ioctl_tiocgptpeer(&master, flags)?;
        // This fails only if the runtime has begun a session already.
        let _ = rustix::process::setsid();
        rustix::process::ioctl_tiocsctty(&own)?;
        let mut settings = termios::tcgetattr(&own)?;
        settings.input_modes |= InputModes::IUTF8;
        termios::tcsetattr(&own, OptionalActions::Now, &settings)?;
        super::set_streams(&own)?;

        // A thread of its own, as a command that reads nothing must not keep other messages back.
        let ((keys, typed), keyboard) = (mpsc::channel::<Vec<u8>>(), master.clone());
        let type_all = move || typed.iter().try_for_each(|bytes| (&*keyboard).write_all(&bytes));
        thread::Builder::new().spawn(type_all)?;
        let terminal = Self { master, keys };
        terminal.resize(window);
        Ok(terminal)
    }

    /// Once the terminal has hung up, keys go nowhere.
    pub(super) fn type_in(&self, bytes: Vec<u8>) {
        let _ = self.keys.send(bytes);
    }

    pub(super) fn resize(&self, Window { rows, columns }: Window) {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        let _ = termios::tcsetwinsize(&self.master, size);
    }

    /// Copies what is shown, until the error that says that no process has the terminal any more.
    pub(super) fn show(&self, screen: &mut impl Write) {
        let _ = io::copy(&mut &*self.master, screen);
    }
}
