//! Who a container runs as and what it may do, in the daemon's words.

use serde_json::{Value, json};
use tekrun_sandbox::{ContainerSpec, Privileges, User};

/// The capabilities, beyond the default, that bear on the container's own processes alone.
const HARMLESS: [&str; 3] = ["IPC_LOCK", "SYS_NICE", "SYS_PTRACE"];

/// Whether a container that adds this capability gains power over the daemon's machine.
pub fn reaches_outside(capability: &str) -> bool {
    let name = Privileges::canonical(capability);
    !Privileges::DEFAULT.contains(&&*name) && !HARMLESS.contains(&&*name)
}

/// Those to add and those to drop. As in containerd, `ALL` is applied before single names, and
/// adding before dropping.
fn capabilities(privileges: &Privileges) -> (Vec<String>, Vec<String>) {
    let [mut add, drop] = [&privileges.add, &privileges.drop]
        .map(|all| Vec::from_iter(all.iter().map(|it| Privileges::canonical(it))));
    let is_all = |name: &String| name == "ALL";
    if !add.iter().chain(&drop).any(is_all) {
        // Podman would give less.
        add.extend(Privileges::DEFAULT.map(str::to_owned));
    }
    add.retain(|name| !drop.contains(name));
    (add, drop)
}

/// `runAsUser` sets the image's group aside, and the daemon then looks one up.
fn user(user: &User) -> String {
    let (name, group) = user.of_image();
    let name = user.number().map_or_else(|| name.to_owned(), |uid| uid.to_string());
    match user.gid {
        Some(gid) => format!("{name}:{gid}"),
        None if user.uid.is_some() || group.is_empty() => name,
        None => format!("{name}:{group}"),
    }
}

pub(super) fn settings(spec: &ContainerSpec, fs_group: Option<u32>) -> Value {
    let groups = Vec::from_iter(spec.user.groups.iter().chain(&fs_group).map(u32::to_string));
    let Privileges { privileged, read_only_root, no_new_privileges, .. } = spec.privileges;
    let (add, drop) = if privileged { Default::default() } else { capabilities(&spec.privileges) };
    json!({
        "User": user(&spec.user),
        "HostConfig": {
            "GroupAdd": groups, "CapAdd": add, "CapDrop": drop,
            "Privileged": privileged, "ReadonlyRootfs": read_only_root,
            "SecurityOpt": Vec::from_iter(no_new_privileges.then_some("no-new-privileges")),
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spec_overrides_the_images_user() {
        let named = |image: &str, uid, gid| {
            user(&User { image: image.into(), uid, gid, ..User::default() })
        };
        assert_eq!(named("", None, None), "0");
        assert_eq!(named("app:web", None, None), "app:web");
        assert_eq!(named("app:web", Some(7), None), "7");
        assert_eq!(named("app:web", None, Some(9)), "app:9");
    }

    #[test]
    fn only_capabilities_that_stay_in_the_container_are_harmless() {
        assert!(["chown", "CAP_SETFCAP", "SYS_PTRACE"].iter().all(|it| !reaches_outside(it)));
        assert!(["ALL", "sys_admin", "DAC_READ_SEARCH"].into_iter().all(reaches_outside));
    }
}
