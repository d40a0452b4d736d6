//! The view of a file system that a diagnosis needs.

/// The files that a command can see, in a running container or in an image's layers.
///
/// Relative paths start at the working directory, and links are followed.
pub trait ProgramFiles {
    /// What is at `path`.
    fn kind(&self, path: &str) -> FileKind;

    /// `length` bytes of a regular file from `offset` on, fewer only at its end, or `None` if it
    /// cannot be read.
    fn read(&self, path: &str, offset: u64, length: usize) -> Option<Vec<u8>>;
}

/// What a path leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// Nothing.
    Missing,
    /// A link with this text, which leads to nothing.
    DanglingLink(String),
    /// A folder.
    Folder,
    /// A device, a socket or a FIFO.
    Special,
    /// A regular file.
    Regular {
        /// Its length in bytes.
        size: u64,
        /// Its permission bits.
        mode: u32,
        /// Whether the command's user may execute it.
        executable: bool,
    },
    /// The user may not enter a folder on the way.
    Forbidden,
    /// There is no telling, so nothing is concluded.
    Unknown,
}
