//! What to do about each cause.

use super::{StartCause, StartFailure};

impl StartFailure {
    /// What to change so that the command starts.
    pub fn remedy(&self) -> String {
        use StartCause::*;
        match &self.cause {
            NotOnPath(_) | Missing | DanglingLink(_) => self.remedy_for_absence(),
            RelativeOnPath(found) => {
                format!("name it as {found:?}, or put only absolute folders in PATH")
            }
            Forbidden => "open the folders above it to this user (chmod a+x), or change runAsUser".into(),
            Folder | Special | NotAProgram => "name a program or a script in its place".into(),
            NotExecutable(mode) if mode & 0o111 == 0o111 => {
                "move it off the volume that forbids execution (noexec)".into()
            }
            NotExecutable(_) => {
                "make it executable (chmod a+x, or a volume's defaultMode), or pass it to its interpreter"
                    .into()
            }
            Empty | Truncated { .. } => {
                "build or download it again, and check that the copy is whole".into()
            }
            NoShebang => "make its first line a shebang, such as #!/bin/sh".into(),
            SpaceBeforeShebang => "remove the blank lines and spaces before #!".into(),
            ByteOrderMark => "save it as UTF-8 without a byte order mark".into(),
            CarriageReturn => {
                "save it with Unix line endings (dos2unix, or eol=lf in .gitattributes)".into()
            }
            UnusableShebang => "follow #! with a short path, such as /bin/sh".into(),
            TooManyInterpreters => "name a compiled program in the shebang, not a script".into(),
            OtherPlatform { program, machine } => format!(
                "use an image or program built for {machine}, or run it on {program}, \
                 natively or under emulation (QEMU with binfmt_misc)"
            ),
            MacOsProgram | WindowsProgram => "build or download it for Linux".into(),
            MissingLoader(loader) => remedy_for_loader(loader).into(),
            ArgumentsTooLong { .. } => "pass large values in a file or in the script: Linux takes \
                 128 KiB for one argument or variable, and usually 2 MiB in all"
                .into(),
            Os(_) => "check the container's limits, mounts and security settings".into(),
        }
    }

    fn remedy_for_absence(&self) -> String {
        let file = self.file();
        match self.interpreters.as_slice() {
            [] if file.contains(char::is_whitespace) => {
                "give the program and each argument an item of its own in `command`, or use `script`"
                    .into()
            }
            [] => "check the spelling, give its full path, or use an image that has it".into(),
            [shell] if self.script && shell == "/bin/sh" => {
                "a `script` runs with /bin/sh unless its shebang says otherwise, and this image has \
                 no shell: use `command` and `args`, or an image with a shell"
                    .into()
            }
            _ => format!("use an image that has {file:?}, or name another in the shebang"),
        }
    }
}

fn remedy_for_loader(loader: &str) -> &'static str {
    let name = loader.rsplit('/').next().unwrap_or(loader);
    if name.starts_with("ld-musl") {
        "it is linked against musl: use an image with musl, such as Alpine, or link it statically"
    } else if ["ld-linux", "ld64.so", "ld.so"].iter().any(|glibc| name.starts_with(glibc)) {
        "it is linked against glibc, which Alpine and scratch images lack: use an image with \
         glibc, such as Debian, or link it statically (for Go, CGO_ENABLED=0)"
    } else {
        "use an image that has this loader, or link the program statically"
    }
}
