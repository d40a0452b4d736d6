//! Ctrl-C and its kin.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use crate::exit::Exit;

/// Whether the process has been asked to end.
#[derive(Clone, Default)]
pub(super) struct Interruption(Arc<AtomicBool>);

impl Interruption {
    pub(super) fn has_come(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

/// Calls `cancel` at the first signal, and ends the process at the second.
pub(super) fn watch(
    executor: &Runtime,
    cancel: impl Fn() + Clone + Send + 'static,
) -> io::Result<Interruption> {
    let (_context, interruption) = (executor.enter(), Interruption::default());
    // `nohup` asks for the run to outlive its terminal.
    let hangup = Some(SignalKind::hangup()).filter(|kind| !is_ignored(*kind));
    for kind in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup) {
        let (mut signals, has_come, cancel) =
            (signal(kind)?, interruption.0.clone(), cancel.clone());
        executor.spawn(async move {
            while signals.recv().await.is_some() {
                if !has_come.swap(true, Ordering::SeqCst) {
                    cancel();
                } else if Some(kind) != hangup {
                    // A terminal that closes hangs up twice, once through its shell.
                    std::process::exit(Exit::Interrupted as i32);
                }
            }
        });
    }
    Ok(interruption)
}

fn is_ignored(kind: SignalKind) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (kind.as_raw_value() - 1) & 1 == 1)
}
