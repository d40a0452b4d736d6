//! The causes, and the sentence that states each.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Platform;

/// Why a command did not start. It prints as one sentence; see also [`Self::remedy`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StartFailure {
    /// The command's path, or its name if no file was found for it.
    pub command: String,
    /// Whether the command is the `script` of a step or sidecar.
    #[serde(default)]
    pub script: bool,
    /// The interpreters that lead from the command to the file at fault, which is the last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interpreters: Vec<String>,
    /// What is wrong with the last interpreter or, with none, with the command.
    pub cause: StartCause,
}

/// What is wrong with a file that was to be executed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum StartCause {
    /// No folder of this `PATH` has it.
    NotOnPath(String),
    /// `PATH` finds it only at this relative path, which Tekton refuses to run.
    RelativeOnPath(String),
    /// Nothing is at its path.
    Missing,
    /// It is a link with this text, which leads to nothing.
    DanglingLink(String),
    /// The user may not enter a folder on the way to it.
    Forbidden,
    /// It is a folder.
    Folder,
    /// It is a device, a socket or a FIFO.
    Special,
    /// It has these permission bits, and the user may not execute it.
    NotExecutable(u32),
    /// It has no bytes.
    Empty,
    /// It is text with no `#!` line.
    NoShebang,
    /// White space comes before its `#!`.
    SpaceBeforeShebang,
    /// It starts with a byte order mark.
    ByteOrderMark,
    /// Its `#!` line ends with a carriage return.
    CarriageReturn,
    /// Its `#!` line names no interpreter within the bytes that Linux reads.
    UnusableShebang,
    /// It is one script too many in a chain of interpreters.
    TooManyInterpreters,
    /// It is a program for another processor or operating system.
    OtherPlatform {
        /// What it is built for.
        program: Box<Platform>,
        /// Where it was to run.
        machine: Box<Platform>,
    },
    /// It is a Mach-O program.
    MacOsProgram,
    /// It is a PE program.
    WindowsProgram,
    /// It needs the dynamic loader at this path, which is not there.
    MissingLoader(String),
    /// It is an ELF file that ends early.
    Truncated {
        /// Its length in bytes.
        size: u64,
        /// The least length that its headers call for.
        expected: u64,
    },
    /// It is binary data, but no program.
    NotAProgram,
    /// Its arguments and environment are more than Linux takes.
    ArgumentsTooLong {
        /// Their length together, in bytes.
        total: usize,
        /// Which of them is longest, such as `argument 2`.
        longest: String,
        /// The length of that one.
        length: usize,
    },
    /// The operating system gave this error, and the files do not show why.
    Os(String),
}

impl StartFailure {
    /// A failure of the command's own file.
    pub fn new(command: impl Into<String>, cause: StartCause) -> Self {
        Self { command: command.into(), script: false, interpreters: Vec::new(), cause }
    }

    /// The file that [`Self::cause`] is about.
    pub fn file(&self) -> &str {
        self.interpreters.last().unwrap_or(&self.command)
    }
}

impl fmt::Display for StartFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.script { "script" } else { "command" };
        write!(f, "the {kind} {:?} ", self.command)?;
        for interpreter in &self.interpreters {
            write!(f, "needs the interpreter {interpreter:?}, which ")?;
        }
        self.cause.predicate(f)
    }
}

impl std::error::Error for StartFailure {}

impl StartCause {
    /// Ends a sentence whose subject is the file at fault.
    fn predicate(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotOnPath(path) if path.is_empty() => write!(f, "is not found, as PATH is empty"),
            Self::NotOnPath(path) => write!(f, "is not found on PATH ({path})"),
            Self::RelativeOnPath(found) => {
                write!(f, "is found first at {found:?}, through a relative folder in PATH")
            }
            Self::Missing => write!(f, "does not exist"),
            Self::DanglingLink(target) => write!(f, "is a link to {target:?} that leads nowhere"),
            Self::Forbidden => write!(f, "is under a folder that this user may not enter"),
            Self::Folder => write!(f, "is a folder"),
            Self::Special => write!(f, "is not a regular file"),
            Self::NotExecutable(mode) => {
                write!(f, "is not executable by this user (mode {mode:04o})")
            }
            Self::Empty => write!(f, "is an empty file"),
            Self::NoShebang => write!(f, "is text with no shebang (#!) line"),
            Self::SpaceBeforeShebang => write!(f, "has white space before its shebang (#!)"),
            Self::ByteOrderMark => {
                write!(f, "starts with a byte order mark (BOM) where its shebang (#!) must be")
            }
            Self::CarriageReturn => write!(
                f,
                "has Windows line endings (CRLF), so its shebang (#!) ends in a carriage return"
            ),
            Self::UnusableShebang => {
                write!(f, "has a shebang (#!) that names no interpreter in its first 255 bytes")
            }
            Self::TooManyInterpreters => write!(f, "is one more script than Linux will follow"),
            Self::OtherPlatform { program, machine } => {
                write!(f, "is built for {program}, but has to run on {machine}")
            }
            Self::MacOsProgram => write!(f, "is a macOS (Mach-O) program, not a Linux one"),
            Self::WindowsProgram => write!(f, "is a Windows (PE) program, not a Linux one"),
            Self::MissingLoader(loader) => {
                write!(f, "needs the dynamic loader {loader:?}, which does not exist")
            }
            Self::Truncated { size, expected } => {
                write!(f, "is an ELF program cut short, with {size} bytes of at least {expected}")
            }
            Self::NotAProgram => write!(f, "is neither a script nor a Linux program"),
            Self::ArgumentsTooLong { total, longest, length } => write!(
                f,
                "has arguments and environment that are too long for Linux: \
                 {total} bytes, with {length} in {longest}"
            ),
            Self::Os(error) => write!(f, "could not be started: {error}"),
        }
    }
}
