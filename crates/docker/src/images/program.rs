//! The step program, for a daemon's processor.
//!
//! On Linux tekrun is its own: with its loader and its libraries it runs in any image. For other
//! systems and processors, the build script has put a static one into this program.

use std::io;
use std::path::{Path, PathBuf};

use tekrun_diagnosis::Platform;
use tekrun_image::Digest;

use super::archive::Layer;
use crate::Unusable;
use crate::keeper::{DISK, PROGRAMS};

const NAME: &str = "tekrun-step";
const LOADER: &str = "loader";

/// What the build script has made for one processor.
struct Built {
    processor: &'static str,
    target: &'static str,
    program: Option<&'static [u8]>,
}

const BUILT: &[Built] = &include!(concat!(env!("OUT_DIR"), "/built.rs"));

#[derive(Clone, Debug)]
enum Content {
    Embedded(&'static [u8]),
    /// So many bytes from the start of a file.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux programs will do"))]
    Head(PathBuf, u64),
}

#[derive(Clone, Debug)]
pub(crate) struct Program {
    /// Each under its name in the container.
    files: Vec<(PathBuf, Content)>,
    key: String,
}

impl Program {
    pub(crate) fn for_daemon(daemon: &Platform) -> Result<Self, Unusable> {
        if daemon.os != "linux" {
            let problem = format!("the daemon runs {} containers", daemon.os);
            return Err(Unusable::new(problem, "switch it to Linux containers"));
        }
        let built = BUILT.iter().find(|built| built.processor == daemon.architecture);
        if let Some(bytes) = built.and_then(|built| built.program) {
            let files = vec![(NAME.into(), Content::Embedded(bytes))];
            return Ok(Self { files, key: Digest::of(bytes).to_string() });
        }
        #[cfg(target_os = "linux")]
        if daemon.architecture == Platform::host().architecture {
            return Ok(Self::own());
        }
        let remedy = match built {
            Some(Built { processor, target, .. }) => format!(
                "run `rustup target add {target}`, and build tekrun again with \
                 TEKRUN_STEP_ARCHITECTURES={processor}"
            ),
            None => format!("run tekrun on a {daemon} machine"),
        };
        let problem = format!("this build of tekrun has no step program for a {daemon} daemon");
        Err(Unusable::new(problem, remedy))
    }

    /// The key is from the files' sizes and times, as reading them would slow every run down.
    #[cfg(target_os = "linux")]
    fn own() -> Self {
        let (mut files, mut key) = (Vec::new(), String::new());
        for file in tekrun_step::agent::own_files() {
            let found = file.path.metadata().ok();
            key += &format!("{:?}", (&file, found.map(|it| (it.len(), it.modified().ok()))));
            let name = match file.path.file_name() {
                _ if file.is_loader => LOADER.into(),
                Some(library) if !files.is_empty() => library.into(),
                _ => NAME.into(),
            };
            files.push((name, Content::Head(file.path, file.length)));
        }
        Self { files, key }
    }

    /// What tells it from other builds.
    pub(crate) fn key(&self) -> &str {
        &self.key
    }

    /// The command that starts it in a role, from the folder where a container has it.
    pub(crate) fn command(&self, folder: &Path, role: &str) -> Vec<String> {
        let at = |name| folder.join(name).display().to_string();
        let loader = [at(LOADER), "--library-path".to_owned(), folder.display().to_string()];
        let has_loader = self.files.iter().any(|(name, _)| name == Path::new(LOADER));
        loader.into_iter().filter(|_| has_loader).chain([at(NAME), role.to_owned()]).collect()
    }

    /// The files of a keeper's image. This blocks.
    pub(super) fn layer(&self) -> io::Result<Layer> {
        let folder = Path::new(DISK).join(PROGRAMS);
        Layer::build(|tar| {
            // No user of the daemon's machine may reach the files that steps leave in the volume.
            tar.folder(DISK, 0o700, 0)?;
            tar.folder(&folder, 0o755, 0)?;
            self.files.iter().try_for_each(|(name, content)| match content {
                Content::Embedded(bytes) => tar.file(folder.join(name), 0o755, bytes),
                Content::Head(path, length) => {
                    tar.stream(&folder.join(name), 0o755, *length, std::fs::File::open(path)?)
                }
            })
        })
    }
}
