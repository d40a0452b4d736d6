"""The inputs that are too large to keep."""

import gzip
import io
import json
import random
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from figures import IMAGE, MEGABYTE, output
from images import PUBLIC, Repository, shell

Json = dict[str, Any]

LAYERS, LAYER_BYTES = 5, 100 * MEGABYTE
SECRET = "hunter2-Zq81xVb"


def write(path: Path, *objects: Json) -> Path:
    path.write_text("\n---\n".join(map(json.dumps, objects)))
    return path


def run(kind: str, spec: Json) -> Json:
    return {"apiVersion": "tekton.dev/v1", "kind": kind, "metadata": {"name": "bench"}, "spec": spec}


def task_run(image: str) -> Json:
    return run("TaskRun", {"taskSpec": {"steps": [{"name": "s", "image": image, "command": ["true"]}]}})


def pipeline_run(count: int, is_chain: bool) -> Json:
    def task(number: int) -> Json:
        after = [f"t{number - 1}"] if is_chain and number else []
        steps = [{"name": "s", "image": IMAGE, "script": f"echo {number}"}]
        return {"name": f"t{number}", "runAfter": after, "taskSpec": {"steps": steps}}

    return run("PipelineRun", {"pipelineSpec": {"tasks": [task(number) for number in range(count)]}})


def workspace_chain(count: int) -> Json:
    """Tasks in a row that mount the workspace `w`, and do nothing."""
    workspaces = [{"name": "w"}]

    def task(number: int) -> Json:
        after = [f"t{number - 1}"] if number else []
        spec = {"workspaces": workspaces, "steps": [{"name": "s", "image": "tekrun.local/host", "script": "true"}]}
        return {"name": f"t{number}", "runAfter": after, "workspaces": workspaces, "taskSpec": spec}

    return run("Pipeline", {"workspaces": workspaces, "tasks": [task(number) for number in range(count)]})


def write_checkout(folder: Path, count: int) -> Path:
    """A packed repository whose files have up to 8 kB, a hundred in each folder."""
    chosen = random.Random(1)
    for number in range(count):
        path = folder / str(number // 100) / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"line of file {number}\n" * chosen.randint(1, 400))
    git: list[str | Path] = ["git", "-C", folder, "-c", "user.name=bench", "-c", "user.email=bench@example.test"]
    for command in (["init"], ["add", "."], ["-c", "gc.auto=0", "commit", "-qm", "all"], ["gc"]):
        output(*git, *command)
    return folder


def printer() -> list[Json]:
    """Prints the file `log` of its workspace, with a Secret to mask."""
    data = {"username": "builder", "password": SECRET}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": data}
    step = {
        "name": "s",
        "image": IMAGE,
        "envFrom": [{"secretRef": {"name": "login"}}],
        "script": "cat /workspace/w/log",
    }
    spec = {"workspaces": [{"name": "w", "emptyDir": {}}], "taskSpec": {"workspaces": [{"name": "w"}], "steps": [step]}}
    return [secret, run("TaskRun", spec)]


def write_log(path: Path, megabytes: int) -> None:
    """Lines like a compiler's, of 80 bytes on average, with the Secret once in each megabyte."""
    words = "Compiling building linking test passed warning unused src/main.rs target/release 0.14.2 ok".split()
    chosen = random.Random(1)
    lines = [SECRET] + [" ".join(chosen.choices(words, k=chosen.randint(4, 16))) for _ in range(MEGABYTE // 40)]
    block = "\n".join(lines).encode()[: MEGABYTE - 1] + b"\n"
    with path.open("wb") as file:
        file.writelines(block for _ in range(megabytes))


def real_files() -> Iterator[Path]:
    """Programs, libraries, headers and documents, as a build image has."""
    found = sorted(it for it in Path("/usr").rglob("*") if it.is_file() and not it.is_symlink())
    random.Random(1).shuffle(found)
    return (it for it in found if it.stat().st_size < LAYER_BYTES // 10)


def push_large_image() -> str:
    repository, files = Repository(PUBLIC, "bench/large"), real_files()

    def layer() -> bytes:
        out = io.BytesIO()
        with tarfile.open(fileobj=out, mode="w") as tar:
            while out.tell() < LAYER_BYTES:
                path = next(files)
                tar.add(path, f"opt{path}")
        return gzip.compress(out.getvalue(), 6, mtime=0)

    if not repository.digest_of("1"):
        repository.image("amd64", [shell("amd64"), *(layer() for _ in range(LAYERS))], "1")
    return f"{PUBLIC}/bench/large:1"


MANIFEST = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app-{number}
  namespace: team-{team}
  labels: {{app: app-{number}}}
spec:
  replicas: 2
  selector:
    matchLabels: {{app: app-{number}}}
  template:
    metadata:
      labels: {{app: app-{number}}}
    spec:
      initContainers:
        - name: migrate
          image: {image}
          command: [/bin/sh, -c, "true"]
      containers:
        - name: app
          image: registry.example.com/team-{team}/app-{number}:1.{team}
          ports:
            - containerPort: 8080
          env:
            - {{name: MODE, value: production}}
          resources:
            requests: {{cpu: 100m, memory: 128Mi}}
---
apiVersion: v1
kind: Service
metadata: {{name: app-{number}, namespace: team-{team}}}
spec:
  selector: {{app: app-{number}}}
  ports:
    - {{port: 80, targetPort: 8080}}
"""


def write_manifests(folder: Path, count: int) -> Path:
    """Files of a Deployment and its Service, fifty to a folder, each with an image of its own."""
    for number in range(count):
        team = folder / f"team-{number // 50}"
        team.mkdir(parents=True, exist_ok=True)
        (team / f"app-{number}.yaml").write_text(MANIFEST.format(number=number, team=number // 50, image=IMAGE))
    return folder
