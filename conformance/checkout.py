#!/usr/bin/env python3
"""Checks that the README's first command leaves a real checkout as it was. See README.md."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

IMAGE = "registry.lab.test/tools:multi"
SETUP = """
git init -q; mkdir tasks src; echo .env >.gitignore; echo old >src/main
git add .; git -c user.name=a -c user.email=a@example.test commit -qm first
echo edited >src/main; echo wip >new; echo private >.env"""
# What the catalog's git-clone does by default, and what a task that logs in does to its home.
WIPE = """
cd $(workspaces.output.path); test "$(cat src/main)" = edited; test ! -e .env
echo more >>src/main; chmod 0 new; rm -rf ./* ./.[!.]*; echo login >.netrc; chmod 600 .netrc"""
USERS = [0, 65532]


def snapshot(folder: Path) -> dict[Path, tuple[bytes, int, int, int]]:
    def state(path: Path) -> tuple[bytes, int, int, int]:
        status = path.lstat()
        return path.read_bytes() if path.is_file() else b"", status.st_mode, status.st_uid, status.st_ctime_ns

    return {path: state(path) for path in [folder, *folder.rglob("*")]}


def write_pipeline(checkout: Path, user: int) -> None:
    step = {"image": IMAGE, "script": WIPE, "securityContext": {"runAsUser": user}}
    clone = {"name": "clone", "taskRef": {"name": "wipe"}, "workspaces": [{"name": "output", "workspace": "source"}]}
    for file, kind, name, spec in [
        ("tasks/wipe.yaml", "Task", "wipe", {"workspaces": [{"name": "output"}], "steps": [step]}),
        ("pipeline.yaml", "Pipeline", "ci", {"workspaces": [{"name": "source"}], "tasks": [clone]}),
    ]:
        document = {"apiVersion": "tekton.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        (checkout / file).write_text(json.dumps(document))


def fault(tekrun: Path, top: Path, user: int) -> str | None:
    """What is wrong after a run whose step has this user."""
    checkout = top / "checkout"
    checkout.mkdir()
    subprocess.run(["sh", "-ec", SETUP], cwd=checkout, check=True)
    write_pipeline(checkout, user)
    before = snapshot(checkout)
    env = os.environ | {"TEKRUN_HOME": str(top / "home"), "DOCKER_CONFIG": str(top)}

    def call(*args: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([tekrun, *args], cwd=checkout, env=env, capture_output=True, text=True, check=False)

    run = call("run", "pipeline.yaml", "tasks/", "-w", "source=.")
    copied = call("cp", "last", "source/.netrc", str(top / "got"))
    call("prune", "--older-than", "0s")
    if snapshot(checkout) != before:
        return "the checkout has changed"
    if run.returncode or "--skip clone" not in run.stderr:
        return f"exit {run.returncode}\n{run.stderr}"
    if copied.returncode or (top / "got").read_text() != "login\n":
        return f"cp: exit {copied.returncode}\n{copied.stderr}"
    return "prune has left the copy" if any((top / "home/state/sessions").iterdir()) else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tekrun", type=Path)
    tekrun = parser.parse_args().tekrun.resolve()
    failed = 0
    for user in USERS:
        with tempfile.TemporaryDirectory() as top:
            found = fault(tekrun, Path(top), user)
        print(f"{'FAIL' if found else 'ok'}  a step of the user {user}{f': {found}' if found else ''}")
        failed += found is not None
    print(f"{len(USERS) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
