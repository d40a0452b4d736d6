//! Opens what runs containers.

use tekrun_sandbox::{Sandbox, Unavailable};

use crate::args::Runtime;

/// The process must still have one thread.
pub(super) fn enter(runtime: Runtime) -> Result<Sandbox, Unavailable> {
    match runtime {
        Runtime::Native => tekrun_sandbox::enter(),
    }
}
