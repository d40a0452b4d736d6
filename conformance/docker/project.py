"""What the tests share: a folder and a home for each, and a look into the daemon that `daemon` started."""

import json
import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

TEKRUN = os.environ["TEKRUN"]
SOCKET = os.environ["DOCKER_HOST"].removeprefix("unix://")
# Only an upper bound for a slow machine: no test asserts on how long something took.
PATIENCE = 240


def api(path, *flags):
    command = ["curl", "-sSf", "--unix-socket", SOCKET, *flags, f"http://daemon/v1.41{path}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def containers():
    return json.loads(api("/containers/json?all=true"))


def volumes():
    return json.loads(api("/volumes"))["Volumes"] or []


def until(what, look):
    deadline = time.monotonic() + PATIENCE
    while not look():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.1)


def step(script, image="registry.lab.test/tools:multi", user=None, **more):
    context = {} if user is None else {"securityContext": {"runAsUser": user}}
    return {"image": image, "script": script} | context | more


def spec(*steps, **more):
    """A task that has the workspace at /w."""
    return {"workspaces": [{"name": "w", "mountPath": "/w"}], "steps": steps} | more


def task(*steps, **more):
    return {"apiVersion": "tekton.dev/v1", "kind": "Task", "metadata": {"name": "t"}, "spec": spec(*steps, **more)}


def member(name, *steps, after=()):
    return {"name": name, "runAfter": after, "workspaces": [{"name": "w"}], "taskSpec": spec(*steps)}


def pipeline(*members):
    body = {"workspaces": [{"name": "w"}], "tasks": members}
    return {"apiVersion": "tekton.dev/v1", "kind": "Pipeline", "metadata": {"name": "p"}, "spec": body}


class Project(unittest.TestCase):
    """Each test ends by showing that `prune` leaves the daemon as it was found."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.env = os.environ | {"TEKRUN_HOME": str(self.folder / "home"), "DOCKER_CONFIG": str(self.folder)}
        self.images = self.names()

    def tearDown(self):
        self.tekrun("prune", "--older-than", "0s")
        self.assertEqual((containers(), volumes(), self.names()), ([], [], self.images))

    def names(self):
        return {name for image in json.loads(api("/images/json")) for name in image["RepoTags"] or []}

    def write(self, *objects):
        (self.folder / "in.yaml").write_text("\n---\n".join(map(json.dumps, objects)))

    def start(self, *args, before=()):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen([*before, TEKRUN, *args], cwd=self.folder, env=self.env, text=True, **pipes)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def wait_for(self, process, words):
        seen = ""
        while words not in seen:
            line = process.stdout.readline()
            self.assertTrue(line, seen)
            seen += line

    def finish(self, process, code=0):
        output = process.stdout.read()
        self.assertEqual(process.wait(), code, output)
        return output

    def tekrun(self, *args, code=0, **options):
        return self.finish(self.start(*args, **options), code)

    def runs(self, objects, *flags, **options):
        """Runs the objects to their end, which must leave no container and no volume."""
        self.write(*(objects if isinstance(objects, list) else [objects]))
        output = self.tekrun("run", "in.yaml", *flags, **options)
        self.assertEqual((containers(), volumes()), ([], []))
        return output
