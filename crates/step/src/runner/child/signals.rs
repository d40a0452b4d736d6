//! Receives this process's signals one by one.

#![expect(unsafe_code, reason = "signal masks have no safe interface")]

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::ptr;
use std::time::Instant;

use rustix::process::{self, Signal};

/// Proof that signals are blocked, in this thread and in all that it goes on to start.
///
/// The kernel keeps a blocked signal for later, also for a container's first process, to which it
/// would otherwise deliver none without a handler.
pub(in crate::runner) struct Signals {
    awaited: libc::sigset_t,
    told_to_stop: Cell<bool>,
}

impl Signals {
    pub(in crate::runner) fn take_over() -> Self {
        // The first process gets orphans in any case, and a probe's runner by asking.
        let _ = process::set_child_subreaper(Some(process::getpid()));
        let mut awaited = MaybeUninit::zeroed();
        // SAFETY: the set is filled before it is read, and no handler is installed. With valid
        // arguments none of these calls can fail.
        let awaited = unsafe {
            libc::sigfillset(awaited.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, awaited.as_ptr(), ptr::null_mut());
            // If the parent ignored this one, the kernel would discard exit codes.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            // This one tells of this process's own writes to a closed log, so it is not passed on.
            libc::sigdelset(awaited.as_mut_ptr(), libc::SIGPIPE);
            awaited.assume_init()
        };
        Self { awaited, told_to_stop: Cell::new(false) }
    }

    /// Whether SIGTERM has come from outside the container.
    pub(in crate::runner) fn was_told_to_stop(&self) -> bool {
        self.told_to_stop.get()
    }

    /// Waits for the next signal, or gives `None` once the deadline has passed.
    pub(super) fn next(&self, deadline: Option<Instant>) -> io::Result<Option<Signal>> {
        loop {
            let timeout = match deadline.map(|at| at.checked_duration_since(Instant::now())) {
                None => None,
                Some(None) => return Ok(None),
                Some(Some(left)) => Some(libc::timespec {
                    tv_sec: i32::try_from(left.as_secs()).unwrap_or(i32::MAX).into(),
                    tv_nsec: left.subsec_nanos() as _,
                }),
            };
            let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
            let mut sender = MaybeUninit::<libc::siginfo_t>::zeroed();
            // SAFETY: the set is initialised, and the timeout is null or outlives the call.
            let number = unsafe { libc::sigtimedwait(&self.awaited, sender.as_mut_ptr(), timeout) };
            if number > 0 {
                // SAFETY: it is all integers, and zeroed. A sender in no namespace of ours has no id.
                let is_from_outside = unsafe { sender.assume_init().si_pid() } == 0;
                self.told_to_stop
                    .update(|told| told || (number == libc::SIGTERM && is_from_outside));
                // SAFETY: the number is a signal's, and the C library keeps its own out of a set.
                return Ok(Some(unsafe { Signal::from_raw_unchecked(number) }));
            }
            let error = io::Error::last_os_error();
            if !matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) {
                return Err(error);
            }
        }
    }
}

/// Lets SIGTERM end a container's first process, until [`Signals::take_over`].
pub(in crate::runner) fn exit_when_told_to_stop() {
    extern "C" fn exit(number: libc::c_int) {
        // SAFETY: `_exit` is async-signal-safe.
        unsafe { libc::_exit(128 + number) }
    }
    // SAFETY: the handler touches no state.
    unsafe { libc::signal(libc::SIGTERM, exit as *const () as libc::sighandler_t) };
}

/// Gives every signal its default action and unblocks it. This may be called after a fork.
pub(super) fn reset() {
    let mut none = MaybeUninit::zeroed();
    // SAFETY: these calls are async-signal-safe, and the set is emptied before it is read. They
    // fail, harmlessly, for the signals that cannot be changed.
    unsafe {
        for number in 1..=libc::SIGRTMAX() {
            libc::signal(number, libc::SIG_DFL);
        }
        libc::sigemptyset(none.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut());
    }
}
