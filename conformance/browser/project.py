"""A folder with its own tekrun home, runs on `tekrun.local/host`, and the web view of those."""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

TEKRUN = Path(os.environ.get("TEKRUN", Path(__file__).parents[2] / "target/debug/tekrun")).resolve()

Json = dict[str, Any]


def step(script: str, name: str = "main", **more: Any) -> Json:
    return {"name": name, "image": "tekrun.local/host", "script": script} | more


def task(name: str, *steps: Json, **more: Any) -> Json:
    return {"name": name, "taskSpec": {"steps": steps}} | more


def thing(kind: str, name: str, **spec: Any) -> Json:
    return {"apiVersion": "tekton.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def task_run(name: str, *steps: Json, **more: Any) -> Json:
    return thing("TaskRun", name, taskSpec={"steps": steps}, **more)


def long_log(lines: int) -> Json:
    """A step that prints lines of about 70 characters, in two colours."""
    line = r"\033[32mINFO\033[0m request \033[36m#%d;\033[0m was answered in good time by the least busy worker\n"
    return step(f"printf '{line}' $(seq {lines})")


class Project:
    """`stack` ends its processes and removes it."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.environment = os.environ | {"TEKRUN_HOME": str(self.folder / "home")}
        stack.callback(self.tekrun, "prune", "--older-than", "0s")
        self.ui = self.start("ui", "--port", "0", output=subprocess.PIPE)
        self.link = next(iter(self.ui.stdout or []), "").strip()
        self.site = self.link.split("/#")[0]

    def start(self, *args: str, output: int = subprocess.DEVNULL) -> subprocess.Popen[str]:
        # A shell's background job ignores Ctrl-C, and would hand that down.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        process = subprocess.Popen(
            [TEKRUN, *args], cwd=self.folder, env=self.environment, stdout=output, stderr=subprocess.DEVNULL, text=True
        )
        self.stack.enter_context(process)
        self.stack.callback(process.terminate)
        return process

    def tekrun(self, *args: str) -> str:
        return subprocess.check_output([TEKRUN, *args], env=self.environment, stderr=subprocess.DEVNULL, text=True)

    def children_of_ui(self) -> list[str]:
        """The web view's child processes, among them those that have ended and not been waited for."""
        listed = subprocess.run(["pgrep", "-P", str(self.ui.pid)], capture_output=True, text=True, check=False)
        return listed.stdout.split()

    def run(self, run: Json, *flags: str) -> subprocess.Popen[str]:
        file = self.folder / f"{run['metadata']['name']}.json"
        file.write_text(json.dumps(run))
        return self.start("run", file.name, *flags)
