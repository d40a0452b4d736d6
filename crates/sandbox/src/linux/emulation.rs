//! Which processors' programs run in a container here.
//!
//! `binfmt_misc` applies even where it is not mounted, so its files cannot tell. Instead a tiny
//! program is run in an empty root, where an emulator works only if it would in a container:
//! static, and registered with the `F` flag.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::Command;

use tekrun_diagnosis::Platform;

use super::sys;
use crate::trial::{PROCESSORS, Processor};

pub(super) fn runs(platform: &Platform) -> bool {
    let mut known = PROCESSORS.iter().filter(|known| known.name == platform.architecture);
    platform.os == "linux"
        && (platform.architecture == Platform::host().architecture || known.any(Processor::runs))
}

pub(super) fn other_platforms() -> Vec<Platform> {
    let own = Platform::host().architecture;
    let others = PROCESSORS.iter().filter(|processor| processor.name != own && processor.runs());
    others.map(|processor| Platform::new("linux", processor.name, None)).collect()
}

impl Processor {
    fn runs(&self) -> bool {
        sys::on_spare_thread(|| run_in_empty_root(&self.program())).unwrap_or(false)
    }
}

fn run_in_empty_root(program: &[u8]) -> io::Result<bool> {
    use std::os::unix::fs::PermissionsExt;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    sys::unshare_mounts()?;
    sys::mount_tmpfs(Path::new("/dev"), "700")?;
    rustix::process::chroot("/dev")?;
    fs::write("/exit", program)?;
    fs::set_permissions("/exit", fs::Permissions::from_mode(0o700))?;
    let mut command = Command::new("/exit");
    command.env_clear().stdin(null.try_clone()?).stdout(null.try_clone()?).stderr(null);
    // A process that another thread is starting may hold the file open for a moment.
    loop {
        match command.status() {
            Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy => {
                std::thread::yield_now();
            }
            status => return Ok(status?.success()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_program_for_this_machine_exits_with_success() {
        let own = Platform::host().architecture;
        let processor = PROCESSORS.iter().find(|processor| processor.name == own).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("exit");
        fs::write(&path, processor.program()).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
        assert!(Command::new(path).status().unwrap().success());
    }
}
