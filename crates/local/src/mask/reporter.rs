//! Masks the text that a session reports.

use std::sync::Arc;

use tekrun_engine::Run;
use tekrun_image::Progress;

use super::Mask;
use crate::{LogSource, Reporter};

/// Runs and output pass as they are, since both are masked on their way into the store.
pub(crate) struct MaskingReporter {
    pub(crate) mask: Arc<Mask>,
    pub(crate) inner: Arc<dyn Reporter>,
}

impl Reporter for MaskingReporter {
    fn run(&self, run: &Run) {
        self.inner.run(run);
    }

    fn output(&self, source: &LogSource, bytes: &[u8]) {
        self.inner.output(source, bytes);
    }

    fn output_ended(&self, source: &LogSource) {
        self.inner.output_ended(source);
    }

    fn pull(&self, image: &str, mut progress: Progress) {
        if let Progress::Retrying { reason, .. } = &mut progress {
            *reason = self.mask.text(reason);
        }
        self.inner.pull(&self.mask.text(image), progress);
    }

    fn pull_ended(&self, image: &str) {
        self.inner.pull_ended(&self.mask.text(image));
    }

    fn warning(&self, message: &str) {
        self.inner.warning(&self.mask.text(message));
    }
}
