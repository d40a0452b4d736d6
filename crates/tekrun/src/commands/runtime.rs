//! Opens what runs containers.

use tekrun_local::{Home, Runtime, Unusable};
use tekrun_sandbox::Unavailable;

use crate::args::Runtime as Choice;
use crate::exit::{Failure, Result};
use crate::notice::Notice;

/// What came of a choice.
pub(super) struct Tried {
    pub(super) runtime: Option<Runtime>,
    /// Why the sandbox cannot work, if it was tried.
    pub(super) sandbox: Option<Unavailable>,
    /// Why no daemon can, if one was looked for.
    pub(super) daemon: Option<Unusable>,
}

/// The process must still have one thread.
pub(super) fn try_out(choice: Choice, home: &Home) -> Tried {
    let mut tried = Tried { runtime: None, sandbox: None, daemon: None };
    if choice != Choice::Docker {
        tried.runtime = Runtime::native().map_err(|cause| tried.sandbox = Some(cause)).ok();
    }
    if choice != Choice::Native && tried.runtime.is_none() {
        tried.runtime = Runtime::docker(home).map_err(|cause| tried.daemon = Some(cause)).ok();
    }
    // On such a system the sandbox is nothing to miss.
    if choice == Choice::Auto {
        tried.sandbox.take_if(|cause| *cause == Unavailable::NotLinux);
    }
    tried
}

/// The process must still have one thread.
pub(super) fn enter(choice: Choice) -> Result<Runtime> {
    let Tried { runtime, sandbox, daemon } = try_out(choice, &super::home()?);
    let Some(runtime) = runtime else {
        let causes = sandbox.map(|cause| (cause.to_string(), cause.remedy())).into_iter();
        let (problems, remedies): (Vec<_>, Vec<_>) =
            causes.chain(daemon.map(|cause| (cause.problem, cause.remedy))).unzip();
        let notice = Notice::error(format!("containers cannot run: {}", problems.join(", and ")));
        return Err(Failure::broken(notice.help(remedies.join("; or else "))));
    };
    if let Some((daemon, cause)) = runtime.daemon().zip(sandbox) {
        let note = Notice::note(format!("using {daemon}, as the sandbox cannot work: {cause}"));
        note.help("`tekrun doctor` has the remedy, and TEKRUN_RUNTIME=docker ends this note")
            .print();
    }
    Ok(runtime)
}
