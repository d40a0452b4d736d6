//! Shows the diagnosis the container's files, as this user sees them.

use std::fs;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;

use rustix::fs::{Access, AtFlags, CWD};
use rustix::io::Errno;
use tekrun_diagnosis::{FileKind, ProgramFiles};

use crate::runner::root::open_regular;

pub(super) struct ContainerFiles;

impl ProgramFiles for ContainerFiles {
    fn kind(&self, path: &str) -> FileKind {
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => FileKind::Folder,
            Ok(found) if found.is_file() => {
                let mode = found.mode() & 0o7777;
                FileKind::Regular { size: found.len(), mode, executable: may_execute(path, mode) }
            }
            Ok(_) => FileKind::Special,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => FileKind::Forbidden,
            Err(_) => fs::read_link(path).map_or(FileKind::Missing, |target| {
                FileKind::DanglingLink(target.to_string_lossy().into_owned())
            }),
        }
    }

    fn read(&self, path: &str, offset: u64, length: usize) -> Option<Vec<u8>> {
        let mut file = open_regular(path).ok()?;
        file.seek(SeekFrom::Start(offset)).ok()?;
        let mut bytes = Vec::with_capacity(length);
        file.take(length as u64).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }
}

fn may_execute(path: &str, mode: u32) -> bool {
    match rustix::fs::accessat(CWD, path, Access::EXEC_OK, AtFlags::EACCESS) {
        Ok(()) => true,
        Err(Errno::ACCESS) => false,
        // Older seccomp profiles refuse the question itself.
        Err(_) => mode & 0o111 != 0,
    }
}
