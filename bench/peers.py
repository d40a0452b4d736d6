"""crun and Podman, with nothing of theirs outside one folder."""

import io
import json
import os
import tarfile
from pathlib import Path

from figures import Command, output
from images import shell

LAB_STATE = Path(os.environ.get("LAB_STATE", "/var/tmp/lab"))
# By default Podman asks for more than a confined machine may grant.
LIMITS = ["--ulimit=nofile=1024", "--ulimit=nproc=1024"]


def mount_cgroups() -> None:
    """`lab exec` has a mount namespace of its own, with none. crun refuses a machine that has both versions."""
    mounts = [line.split()[1:4] for line in (LAB_STATE / "cgroup-mounts").read_text().splitlines()]
    output("mount", "-t", "tmpfs", "tmpfs", "/sys/fs/cgroup")
    for target, kind, options in [it for it in mounts if it[1] == "cgroup"] or mounts:
        Path(target).mkdir(exist_ok=True)
        output("mount", "-t", kind, "-o", options, kind, target)


def crun(folder: Path, script: str) -> Command:
    """Runs a script as `crun spec` configures it, in a root that is already unpacked."""
    with tarfile.open(fileobj=io.BytesIO(shell("amd64"))) as layer:
        layer.extractall(folder / "rootfs")
    output("crun", "spec", "--bundle", folder)
    config = json.loads((folder / "config.json").read_text())
    config["process"] |= {"terminal": False, "args": ["sh", "-c", script]}
    (folder / "config.json").write_text(json.dumps(config))
    return ["crun", "--root", folder / "state", "run", "--bundle", folder, folder.parent.name]


def podman(folder: Path) -> Command:
    places = [f"--{flag}={folder / flag}" for flag in ("root", "runroot", "tmpdir", "network-config-dir")]
    return ["podman", *places, "--storage-driver=overlay", "--cgroup-manager=cgroupfs", "--events-backend=file"]


def versions() -> list[str]:
    return [output(program, "--version").splitlines()[0].replace(" version", "") for program in ("crun", "podman")]
