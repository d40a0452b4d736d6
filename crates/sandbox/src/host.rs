//! What a root that is made of this machine's programs and libraries holds.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// The folders with the programs and libraries.
pub const PROGRAMS: [&str; 8] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];

/// What programs need from `/etc`. It is a list of what to show, as the rest may hold secrets.
const SETTINGS: [&str; 22] = [
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "fonts",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "localtime",
    "mime.types",
    "os-release",
    "perl",
    "pki/ca-trust",
    "pki/java",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    "terminfo",
];

/// The same for names that end in a version, such as `python3.11`.
const VERSIONED_SETTINGS: [&str; 3] = ["java", "ld-musl", "python"];

const NOBODY: u32 = 65534;

/// `/etc/nsswitch.conf`.
pub const LOOKUPS: &str = "passwd: files\ngroup: files\nhosts: files dns\n";

/// The home folder of a user.
pub fn home(uid: u32) -> &'static str {
    if uid == 0 { "/root" } else { "/home/step" }
}

/// `/etc/passwd` and `/etc/group`. Any user gets a name, since `ssh` and others insist on one.
pub fn account_files(ids: Option<(u32, u32)>) -> (String, String) {
    let person = |name, uid, gid| format!("{name}:x:{uid}:{gid}::{}:/bin/sh\n", home(uid));
    let mut passwd = person("root", 0, 0) + &person("nobody", NOBODY, NOBODY);
    let mut group = format!("root:x:0:\nnogroup:x:{NOBODY}:\n");
    if let Some((uid, gid)) = ids {
        if ![0, NOBODY].contains(&uid) {
            passwd += &person("step", uid, gid);
        }
        if ![0, NOBODY].contains(&gid) {
            group += &format!("step:x:{gid}:\n");
        }
    }
    (passwd, group)
}

/// The paths of this machine that are shown, where they exist.
pub fn shown() -> io::Result<Vec<PathBuf>> {
    let settings = SETTINGS.iter().map(|name| Path::new("/etc").join(name));
    let mut paths: Vec<_> = PROGRAMS.iter().map(PathBuf::from).chain(settings).collect();
    for entry in fs::read_dir("/etc")? {
        let entry = entry?;
        let name = entry.file_name();
        if VERSIONED_SETTINGS.iter().any(|start| name.to_string_lossy().starts_with(start)) {
            paths.push(entry.path());
        }
    }
    Ok(paths)
}
