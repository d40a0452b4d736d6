//! How a command ends.

use std::process::ExitCode;

use crate::notice::Notice;
use crate::term;

/// The exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    /// A run failed, or a check found errors.
    Failed = 1,
    /// Bad usage, or input that cannot be run.
    Refused = 2,
    /// tekrun itself could not work.
    Broken = 3,
    Interrupted = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// Why a command gave up.
#[derive(Debug)]
pub(crate) struct Failure {
    exit: Exit,
    notices: Vec<Notice>,
}

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub(crate) fn refused(notices: impl IntoIterator<Item = Notice>) -> Self {
        Self { exit: Exit::Refused, notices: notices.into_iter().collect() }
    }

    pub(crate) fn broken(notice: Notice) -> Self {
        Self { exit: Exit::Broken, notices: vec![notice] }
    }

    /// Refuses with all the notices if any is an error, and otherwise prints them.
    pub(crate) fn if_any_error(notices: Vec<Notice>) -> Result<()> {
        if notices.iter().any(Notice::is_error) {
            return Err(Self::refused(notices));
        }
        notices.iter().for_each(Notice::print);
        Ok(())
    }

    /// Fails for all the reasons that any of these did.
    pub(crate) fn join(outcomes: impl IntoIterator<Item = Result<()>>) -> Result<()> {
        let joined = outcomes.into_iter().filter_map(Result::err).reduce(|mut first, next| {
            first.notices.extend(next.notices);
            first
        });
        joined.map_or(Ok(()), Err)
    }

    /// The reasons, for a command that goes on in spite of them.
    pub(crate) fn into_warnings(self) -> impl Iterator<Item = Notice> {
        self.notices.into_iter().map(Notice::into_warning)
    }

    /// The exit code, and what the user is told: whole lines, in colour.
    pub(crate) fn render(&self) -> (Exit, String) {
        (self.exit, self.notices.iter().map(Notice::render).collect())
    }

    /// Tells the user.
    pub(crate) fn report(self) -> Exit {
        let (exit, text) = self.render();
        term::say(&text);
        exit
    }
}

impl From<Notice> for Failure {
    fn from(notice: Notice) -> Self {
        Self::refused([notice])
    }
}

impl From<tekrun_local::Error> for Failure {
    fn from(error: tekrun_local::Error) -> Self {
        use tekrun_local::Error::{AmbiguousRun, Folder, NoSuchRun};
        use tekrun_workspace::Error::{Git, Read};
        let notice = Notice::error(error.to_string());
        match error {
            NoSuchRun(_) | AmbiguousRun { .. } => notice.into(),
            Folder(Read { .. } | Git { .. }) => notice.into(),
            _ => Self::broken(notice),
        }
    }
}

impl From<tekrun_cluster::Error> for Failure {
    fn from(error: tekrun_cluster::Error) -> Self {
        let notice = Notice::error(error.to_string());
        match error {
            tekrun_cluster::Error::NoCluster(_) => {
                Self::broken(notice.help("set KUBECONFIG, or `--context`"))
            }
            _ if error.is_refusal() => notice.into(),
            _ => Self::broken(notice),
        }
    }
}

impl From<tekrun_check::Error> for Failure {
    fn from(error: tekrun_check::Error) -> Self {
        match error {
            tekrun_check::Error::Input(diagnostic) => Notice::from(diagnostic).into(),
            tekrun_check::Error::Usage(message) => Notice::error(message).into(),
            _ => Self::broken(Notice::error(error.to_string())),
        }
    }
}
