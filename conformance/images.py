#!/usr/bin/env python3
"""Checks pulls, platforms and diagnoses against the lab's registries. See README.md."""

import argparse
import base64
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]

TOOLS = "registry.lab.test/tools"
PRIVATE = "private.lab.test/team/app"
LOGIN = json.dumps({"auths": {"private.lab.test": {"auth": base64.b64encode(b"lab:lab-password").decode()}}})
PULL_SECRET = {
    "apiVersion": "v1",
    "kind": "Secret",
    "metadata": {"name": "login"},
    "type": "kubernetes.io/dockerconfigjson",
    "stringData": {".dockerconfigjson": LOGIN},
}
ACCOUNT = {
    "apiVersion": "v1",
    "kind": "ServiceAccount",
    "metadata": {"name": "default"},
    "imagePullSecrets": [{"name": "login"}],
}
UNAME = {"args": ["-c", "uname -m"]}


@dataclass
class Check:
    """One step with `image`, which must give this exit code and print all of `words`."""

    image: str
    code: int
    words: list[str]
    step: Json = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    objects: list[Json] = field(default_factory=list)
    docker_config: str = "{}"


# They run in order and share one cache.
NATIVE = [
    Check(f"{TOOLS}:no-shebang", 1, ["no shebang", "such as #!/bin/sh"]),
    Check(f"{TOOLS}:crlf", 1, ["CRLF", "dos2unix"]),
    Check(f"{TOOLS}:bom", 1, ["byte order mark", "save it as UTF-8"]),
    Check(f"{TOOLS}:no-interpreter", 1, ["/usr/bin/python3", "use an image that has"]),
    Check(f"{TOOLS}:no-loader", 1, ["ld-linux-x86-64.so.2", "glibc"]),
    Check(f"{TOOLS}:s390x-only", 1, ["linux/s390x", "linux/amd64", "emulation"]),
    Check("ubuntu", 1, ["linux/ppc64le", "linux/amd64"], UNAME, ["--platform", "linux/ppc64le"]),
    Check(f"{TOOLS}:absent", 1, ["has no image", "spelling"]),
    Check(f"{TOOLS}:command-per-arch", 1, ["not in the cache"], flags=["--offline"]),
    Check(f"{TOOLS}:command-per-arch", 1, ["pull policy Never"], {"imagePullPolicy": "Never"}),
    Check(f"{TOOLS}:command-per-arch", 0, ["command of amd64"]),
    Check(f"{TOOLS}:command-per-arch", 0, ["command of amd64"], flags=["--offline"]),
    Check("gone.test/tools:multi", 0, ["x86_64"], UNAME, ["--image", "gone.test=registry.lab.test"]),
    Check(PRIVATE, 1, ["denies access", "docker login private.lab.test"]),
    Check(PRIVATE, 0, ["private image ran"], objects=[PULL_SECRET, ACCOUNT]),
    Check(PRIVATE, 0, ["private image ran"], docker_config=LOGIN),
]
EMULATED = [
    Check("ubuntu", 0, ["| s390x", "emulated"], UNAME, ["--platform", "linux/s390x"]),
    Check("ubuntu", 0, ["| ppc64le", "emulated"], UNAME, ["--platform", "linux/ppc64le"]),
    Check(f"{TOOLS}:s390x-only", 0, ["| s390x", "emulated"], UNAME),
    Check(f"{TOOLS}:mislabelled", 1, ["built for linux/amd64", "linux/arm64"], UNAME, ["--platform", "linux/arm64"]),
]


def fault(check: Check, tekrun: str, folder: Path) -> str | None:
    """Runs one check, and says what went wrong."""
    spec = {"taskSpec": {"steps": [{"image": check.image} | check.step]}}
    run = {"apiVersion": "tekton.dev/v1", "kind": "TaskRun", "metadata": {"name": "run"}, "spec": spec}
    (folder / "config.json").write_text(check.docker_config)
    done = subprocess.run(
        [tekrun, "run", "-", *check.flags],
        input="\n---\n".join(json.dumps(each) for each in [run, *check.objects]),
        env=os.environ | {"TEKRUN_HOME": str(folder / "home"), "DOCKER_CONFIG": str(folder)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
        timeout=300,
    )
    if done.returncode != check.code or any(word not in done.stdout for word in check.words):
        return f"expected exit {check.code} and {check.words}, got exit {done.returncode}:\n{done.stdout}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tekrun", help="the program to check")
    parser.add_argument("--emulated", action="store_true", help="`lab emulate` is on for arm64, s390x and ppc64le")
    args = parser.parse_args()
    checks = EMULATED if args.emulated else NATIVE
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for check in checks:
            if found := fault(check, args.tekrun, Path(folder)):
                print(f"FAIL {check.image} {' '.join(check.flags)}: {found}")
                failed += 1
    print(f"{len(checks) - failed} passed, {failed} failed, 0 skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
