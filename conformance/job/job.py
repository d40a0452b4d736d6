"""Runs the job in each place that is named, and checks what it did. See README.md."""

import argparse
import base64
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import forge
import recipes
from images import PRIVATE, PUBLIC, Repository, digest, layer

Json = dict[str, Any]
# Runs objects beside the pipeline and its tasks.
Runner = Callable[[list[Json]], subprocess.CompletedProcess[str]]

HERE = Path(__file__).resolve().parent
FILES = [
    HERE / "pipeline.yaml",
    Path(os.environ.get("BUILDAH_TASK") or HERE / "tasks/buildah.yaml"),
    Path(os.environ.get("GIT_CLONE_TASK") or HERE / "tasks/git-clone.yaml"),
]
AUTHORITY = (forge.LAB_STATE / "ca.crt").read_text()
# Only there so that a fault fails the job instead of hanging it.
PATIENCE = 1200


def push(recipe: recipes.Recipe) -> str:
    """Gives the image's name, once the registry has it."""
    git_init = os.environ.get("GIT_INIT") if recipe is recipes.GIT else None
    extras = [layer({"ko-app/git-init": Path(git_init).read_bytes()})] if git_init else []
    tag = digest(repr([recipe.archive.name, recipe.config, *map(digest, extras)]).encode())[-12:]
    repository = Repository(PUBLIC, f"job/{recipe.name}")
    if not repository.digest_of(tag):
        repository.image("amd64", [recipe.archive.read_bytes(), *extras], tag, **recipe.config)
    return f"{PUBLIC}/job/{recipe.name}:{tag}"


def thing(kind: str, name: str, annotations: Json | None = None, api: str = "v1", **body: Any) -> Json:
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, "annotations": annotations or {}}} | body


def access(server: forge.Forge) -> list[Json]:
    """The account `builder` with its logins, and what else the job is given."""

    def secret(name: str, kind: str, data: Json, host: str | None = None) -> Json:
        return thing("Secret", name, {"tekton.dev/git-0": host} if host else {}, type=kind, stringData=data)

    registries = json.dumps({"auths": {PRIVATE: {"auth": base64.b64encode(b"lab:lab-password").decode()}}})
    login = {"username": forge.USERNAME, "password": forge.PASSWORD}
    key = {"ssh-privatekey": server.private_key, "known_hosts": server.known_hosts}
    https, ssh, registry = {"name": "https"}, {"name": "ssh"}, {"name": "registry"}
    return [
        secret("https", "kubernetes.io/basic-auth", login, server.https_origin),
        secret("ssh", "kubernetes.io/ssh-auth", key, server.ssh_host),
        secret("registry", "kubernetes.io/dockerconfigjson", {".dockerconfigjson": registries}),
        secret("database", "Opaque", {"password": "database-password"}),
        thing("ConfigMap", "authority", data={"ca-bundle.crt": AUTHORITY}),
        thing("ServiceAccount", "builder", secrets=[https, ssh, registry], imagePullSecrets=[registry]),
        thing("ServiceAccount", "stranger"),
    ]


def pipeline_run(account: str, params: dict[str, str]) -> Json:
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Mi"}}}
    spec = {
        "pipelineRef": {"name": "job"},
        "params": [{"name": name, "value": value} for name, value in params.items()],
        "taskRunTemplate": {"serviceAccountName": account},
        "workspaces": [
            {"name": "source", "volumeClaimTemplate": {"spec": claim}},
            {"name": "spare", "emptyDir": {}},
            {"name": "authority", "configMap": {"name": "authority"}},
        ],
    }
    return thing("PipelineRun", account, api="tekton.dev/v1", spec=spec)


@contextmanager
def runner(tekrun: Path, place: str, stage: Path) -> Iterator[Runner]:
    def run(objects: list[Json]) -> subprocess.CompletedProcess[str]:
        documents = [*(file.read_text() for file in FILES), *map(json.dumps, objects)]
        return subprocess.run(
            [*command, "-o", "json", "-"],
            input="\n---\n".join(documents),
            cwd=stage,
            capture_output=True,
            text=True,
            check=False,
            timeout=PATIENCE,
        )

    if place != "cluster":
        home = Path(tempfile.mkdtemp(dir=stage))
        shutil.chown(home, place)
        command = ["runuser", "-u", place, "--", "env", f"TEKRUN_HOME={home}", f"DOCKER_CONFIG={home}"]
        command += [str(tekrun), "run", "--allow", "privileged"]
        yield run
        return
    namespace = f"job-{uuid.uuid4().hex[:8]}"
    command = [str(tekrun), "run", "--cluster", "-n", namespace]
    subprocess.run(["kubectl", "create", "namespace", namespace], check=True, stdout=subprocess.DEVNULL)
    try:
        yield run
    finally:
        subprocess.run(["kubectl", "delete", "namespace", namespace, "--wait=false"], stdout=subprocess.DEVNULL)


def fault_without_logins(run: Runner, server: forge.Forge, params: dict[str, str]) -> str | None:
    done = run([*access(server), pipeline_run("stranger", params)])
    if done.returncode != 1 or "could not read Username" not in done.stderr:
        return f"the clone was to fail for want of a login, but the exit code is {done.returncode}:\n{done.stderr}"
    return None


def fault_with_logins(run: Runner, server: forge.Forge, params: dict[str, str]) -> str | None:
    tag = uuid.uuid4().hex
    done = run([*access(server), pipeline_run("builder", params | {"image": f"{PRIVATE}/job/app:{tag}"})])
    if done.returncode != 0:
        return f"the exit code is {done.returncode}:\n{done.stderr}"
    results = {it["name"]: it["value"].strip() for it in json.loads(done.stdout)["items"][0]["status"]["results"]}
    expected = {
        "https-commit": server.commit,
        "ssh-commit": server.commit,
        "total": str(sum(range(1001))),
        "digest": Repository(PRIVATE, "job/app").digest_of(tag),
        "greeting": f"app root {server.commit} new app",
    }
    return None if results == expected else f"expected {expected}, got {results}:\n{done.stderr}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tekrun", help="the program to check")
    parser.add_argument("places", nargs="+", metavar="PLACE", help="`cluster`, or the user to run it locally as")
    args = parser.parse_args()
    params = {f"{recipe.name}-image": push(recipe) for recipe in recipes.RECIPES}
    outcomes = []
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as private,
        tempfile.TemporaryDirectory(dir="/var/tmp") as stage,
        forge.serving(HERE / "app", Path(private, "forge")) as server,
    ):
        # The build may be where an ordinary user cannot read it.
        Path(stage).chmod(0o755)
        tekrun = Path(shutil.copy(args.tekrun, stage))
        params["https-url"] = f"{server.https_origin}/git/app"
        params["ssh-url"] = f"ssh://git@{server.ssh_host}/srv/app"
        params["image"] = f"{PRIVATE}/job/app"
        for place in args.places:
            with runner(tekrun, place, Path(stage)) as run:
                for name, check in [("without logins", fault_without_logins), ("with logins", fault_with_logins)]:
                    started = time.monotonic()
                    fault = check(run, server, params)
                    verdict = f"FAIL: {fault}" if fault else "ok"
                    print(f"{place}, {name} ({time.monotonic() - started:.0f} s): {verdict}", flush=True)
                    outcomes.append(fault is None)
    print(f"{outcomes.count(True)} passed, {outcomes.count(False)} failed, 0 skipped")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
