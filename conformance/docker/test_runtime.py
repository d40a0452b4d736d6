"""What the sandbox gives, through a daemon; and what only a daemon has."""

import base64
import json
import subprocess
from pathlib import Path

from project import Project, api, containers, step, task

HOST = "tekrun.local/host"
# A process whose own user is not mapped can make no further user namespace.
CONFINED = ["unshare", "--user"]


def secret(name, kind, **data):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "type": kind, "stringData": data}


class Runtime(Project):
    def test_a_daemon_is_chosen_where_the_sandbox_cannot_work(self):
        del self.env["TEKRUN_RUNTIME"]
        output = self.runs(task(step("id -un; test ! -e /etc/shadow", HOST, user=1000)), before=CONFINED)
        self.assertRegex(output, r"note: using (Docker|Podman) .* as the sandbox cannot work")
        self.assertIn("| step", output)
        self.assertRegex(self.tekrun("doctor", before=CONFINED), r"(?s)✓ runtime +(Docker|Podman).*! namespaces.*help")

    def test_secrets_never_reach_the_daemons_records_or_the_log(self):
        variable = {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "key"}}}
        script = "echo $KEY $(cat /s/key) $(stat -f -c %T /s); sleep 600"
        show = step(script, env=[variable], volumeMounts=[{"name": "s", "mountPath": "/s"}])
        volume = {"name": "s", "secret": {"secretName": "s"}}
        self.write(secret("s", "Opaque", key="open-sesame"), task(show, volumes=[volume]))
        process = self.start("run", "in.yaml")
        self.wait_for(process, "| *** *** tmpfs")
        records = [api(f"/containers/{it['Id']}/json") for it in containers()]
        self.assertEqual({json.loads(it)["HostConfig"]["LogConfig"]["Type"] for it in records}, {"none"})
        self.assertNotIn("sesame", "".join(records))
        self.tekrun("cancel", "last")
        self.finish(process, 1)

    def test_a_pull_secret_and_the_cache_serve_a_daemon_that_reaches_no_registry(self):
        login = {"auths": {"private.lab.test": {"auth": base64.b64encode(b"lab:lab-password").decode()}}}
        pull = secret("pull", "kubernetes.io/dockerconfigjson", **{".dockerconfigjson": json.dumps(login)})
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}
        private = task(step("true", "private.lab.test/team/app"))
        self.assertIn("private.lab.test", self.runs(private, code=1))
        self.assertIn("not in the cache", self.runs(private, "--offline", code=1))
        self.runs([private, pull, account | {"imagePullSecrets": [{"name": "pull"}]}])
        self.runs(private, "--offline")

    def test_an_image_that_only_the_daemon_has_runs(self):
        self.runs(task(step("true")))
        loaded = [it for it in json.loads(api("/images/json")) if set(it["RepoTags"] or []) - self.images]
        smallest = min(loaded, key=lambda image: image["Size"])
        api(f"/images/{smallest['Id']}/tag?repo=docker.io/library/mine&tag=1", "-X", "POST")
        self.assertIn("| built here", self.runs(task(step("echo built here", "mine:1")), "--offline"))
        api("/images/mine:1", "-X", "DELETE")

    def test_an_image_runs_as_the_platform_that_is_asked_for_or_fails_before_any_step(self):
        if "linux/arm64" not in self.tekrun("doctor"):
            self.assertIn("does not emulate", self.runs(task(step("true")), "--platform", "linux/arm64", code=1))
        else:
            self.assertIn("| aarch64", self.runs(task(step("uname -m")), "--platform", "linux/arm64"))
        mislabelled = task({"image": "registry.lab.test/tools:no-shebang"})
        self.assertIn("#!", self.runs(mislabelled, code=1))

    def test_power_over_the_daemons_machine_must_be_allowed(self):
        nothing = step("grep -q 'CapEff:.0*$' /proc/self/status", user=1000)
        mount = step("mount -t tmpfs none /w", securityContext={"capabilities": {"add": ["SYS_ADMIN"]}})
        self.assertIn("--allow privileged", self.runs(task(mount), code=1))
        look = step("test -S /node/api.sock", volumeMounts=[{"name": "node", "mountPath": "/node"}])
        node = {"name": "node", "hostPath": {"path": "/", "type": "Directory"}}
        self.runs(task(nothing, look, mount, volumes=[node]), "--allow", "host-path,privileged")

    def test_a_privileged_step_has_the_devices(self):
        last = int(Path("/proc/sys/kernel/cap_last_cap").read_text())
        has_all = f"CapBnd:\t{(2 << last) - 1:016x}" in Path("/proc/self/status").read_text()
        if not has_all and "Podman" not in api("/version"):
            self.skipTest("Docker 20.10 asks for every capability, and this machine withholds some")
        privileged = step("mount -t tmpfs none /w; test -e /dev/kmsg", securityContext={"privileged": True})
        self.runs(task(privileged), "--allow", "privileged")

    def test_a_long_log_arrives_whole_and_in_order(self):
        self.runs(task(step("seq 1 200000; echo last >&2")))
        log = self.tekrun("logs", "last")
        self.assertEqual(log, subprocess.check_output(["seq", "1", "200000"], text=True) + "last\n")

    def test_a_daemon_that_loses_the_volumes_is_not_the_runs_fault(self):
        self.write(task(step("echo waiting; sleep 600")))
        process = self.start("run", "in.yaml")
        self.wait_for(process, "| waiting")
        for container in sorted(containers(), key=lambda it: it["Names"]):
            api(f"/containers/{container['Id']}/kill", "-X", "POST")
        self.assertIn("the daemon has stopped", self.finish(process, 3))
