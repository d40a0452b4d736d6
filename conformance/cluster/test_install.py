"""Installing, sharing a cluster with Tekton, and leaving."""

import json
import os
import threading
from unittest import mock

from support import Case, install, pipeline_run, step, task, task_run, tekrun, thing, until

TEKTON = {"app.kubernetes.io/part-of": "tekton-pipelines", "app.kubernetes.io/name": "controller"}


class Install(Case):
    def setUp(self):
        super().setUp()
        self.addCleanup(install)

    def test_installing_again_changes_nothing(self):
        self.setting("tekrun", "node-loss-grace", "45s")
        state = lambda: (self.controller.pods(), [it.get("data") for it in self.controller.items("secrets,configmaps")])
        before = state()
        tekrun("install", "--image", "registry.lab.test/tekrun", "--node-selector", "kubernetes.io/hostname=amd64-1")
        self.assertEqual(state(), before)

    def test_uninstalling_keeps_users_objects_and_the_manifests_bring_it_back(self):
        self.ns.create(thing("Task", "kept", spec={"steps": [step("true")]}), task_run("done", step("true")))
        self.succeeds("taskrun/done")
        before = self.ns.items("tasks,taskruns")
        self.assertIn("kept", tekrun("uninstall").stdout)
        self.assertEqual(self.ns.items("tasks,taskruns"), before)
        self.assertEqual(self.controller.items("deployments,services,roles,mutatingwebhookconfigurations"), [])

        until("the controller to go", lambda: not self.controller.items("pods"))
        self.controller.kubectl(
            "apply", "--server-side", "--force-conflicts", "-f", "-", stdin=install("--dry-run").stdout
        )
        self.controller.ready()
        self.assertEqual(len(self.ns.items("tasks.v1beta1.tekton.dev,taskruns.v1beta1.tekton.dev")), 2)

    def test_an_upgrade_that_nodes_cannot_pull_says_so_and_leaves_the_old_controller(self):
        self.assertIn(
            "docker login private.lab.test", install(repository="private.lab.test/tekrun", check=False).stderr
        )
        folder, _ = self.folder()
        (folder / "config.json").write_text(
            json.dumps({"auths": {"private.lab.test": {"username": "lab", "password": "lab-password"}}})
        )
        leader = self.controller.leader()
        with mock.patch.dict(os.environ, DOCKER_CONFIG=str(folder)):
            self.assertIn(
                "nodes need no pull secret", install(repository="private.lab.test/tekrun", check=False).stderr
            )
        self.assertEqual(self.controller.leader(), leader)

    def test_a_purge_takes_everything(self):
        self.ns.create(thing("Task", "doomed", spec={"steps": [step("true")]}))
        tekrun("uninstall", "--purge")
        until("the kinds to go", lambda: not self.ns.items("crds"))
        self.assertIn("`tekrun install`", tekrun("list", "--cluster", check=False).stderr)

    def test_an_install_waits_until_what_a_purge_deletes_is_gone(self):
        held = thing("Task", "held", spec={"steps": [step("true")]})
        held["metadata"]["finalizers"] = ["tekrun.test/hold"]
        self.ns.create(held)
        tekrun("uninstall", "--purge")
        release = threading.Timer(5, self.ns.patch, ["task/held", {"metadata": {"finalizers": None}}])
        release.start()
        install()
        release.join()
        until("the Task to go", lambda: not self.ns.get("task/held"))
        self.ns.create(held | {"metadata": {"name": "new"}})

    def test_beside_tekton_it_takes_only_the_runs_that_ask(self):
        # Enough of Tekton to be found: its controller's Deployment, which is never scheduled.
        pod = {"nodeSelector": {"pool": "none"}, "containers": [{"name": "c", "image": "unused"}]}
        spec = {"selector": {"matchLabels": TEKTON}, "template": {"metadata": {"labels": TEKTON}, "spec": pod}}
        tekton = thing("Deployment", "tekton-pipelines-controller", "apps/v1", spec=spec)
        tekton["metadata"]["labels"] = TEKTON
        tekrun("uninstall")
        self.ns.create(tekton)
        self.addCleanup(self.ns.kubectl, "delete", "deployment/tekton-pipelines-controller")
        crds = [it["spec"] for it in self.ns.items("crds")]
        self.assertIn("--beside-tekton", install(check=False).stderr)
        self.assertIn("--purge", tekrun("uninstall", "--purge", check=False).stderr)

        install("--beside-tekton")
        self.assertEqual([it["spec"] for it in self.ns.items("crds")], crds)
        self.ns.create(
            task_run("theirs", step("true")),
            pipeline_run("ours", task("a", step("true")), managedBy="tekrun.dev/controller"),
        )
        self.succeeds("pipelinerun/ours")
        self.assertEqual(self.ns.get("taskrun/ours-a")["spec"]["managedBy"], "tekrun.dev/controller")
        self.assertEqual(self.ns.status("taskrun/theirs"), {})

    def test_what_tekton_stored_stays_whole_in_both_versions(self):
        kept = {"old": {"deprecatedSteps": [{"name": "", "resources": {}, "tty": True}]}}
        annotations = {"tekton.dev/v1beta1.task-deprecations": json.dumps(kept)}
        spec = {"steps": [step("true", name="s", computeResources={})], "fieldOfANewerTekton": True}
        finished = {
            "conditions": [{"type": "Succeeded", "status": "True", "reason": "Succeeded"}],
            "podName": "done-pod",
            "results": [{"name": "word", "type": "string", "value": "hi"}],
            "spanContext": {"traceparent": "00-1-2-01"},
            "steps": [{"name": "s", "terminated": {"containerID": "containerd://1", "exitCode": 0}}],
        }
        tekrun("uninstall")
        until("the controller to go", lambda: not self.controller.items("pods"))
        self.ns.create(
            thing("Task", "old", annotations=annotations, spec=spec),
            task_run("done", step("true")),
            task_run("open", step("true")),
        )
        self.ns.patch("taskrun/done", {"status": finished}, "--subresource=status")
        self.ns.patch("taskrun/open", {"status": {"podName": "open-pod"}}, "--subresource=status")
        service = {"name": "tekton-pipelines-webhook", "namespace": "tekton-pipelines"}
        webhook = {"conversionReviewVersions": ["v1beta1"], "clientConfig": {"service": service}}
        for kind in ["tasks", "stepactions"]:
            self.ns.patch(
                f"crd/{kind}.tekton.dev", {"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}
            )
        self.ns.patch("crd/tasks.tekton.dev", {"status": {"storedVersions": ["v1beta1", "v1"]}}, "--subresource=status")
        install()

        self.ends("taskrun/open", "False", "CreateContainerConfigError", "another controller")
        self.assertEqual((self.ns.get("task/old")["spec"], self.ns.status("taskrun/done")), (spec, finished))
        old_task = self.ns.get("tasks.v1beta1.tekton.dev", "old")["spec"]
        self.assertEqual(old_task, spec | {"steps": [step("true", name="s", resources={}, tty=True)]})
        finished["taskResults"] = finished.pop("results")
        self.assertEqual(self.ns.get("taskruns.v1beta1.tekton.dev", "done")["status"], finished)
        self.ns.kubectl("label", "task/old", "still=editable")
        tekrun("uninstall")
        self.assertEqual(self.ns.get("crd/tasks.tekton.dev")["status"]["storedVersions"], ["v1"])
