"""Work that the cluster takes away, or holds up."""

import json
import time

from faults import AWAY_FROM_CONTROLLER as AWAY
from support import AMD64, Case, claim_template, condition, lab, pipeline_run, step, task, task_run, thing, until

ATTEMPT = "$(context.task.retry-count)"
# The first attempt works until it is told to end, and every later one ends at once.
FIRST_LINGERS = f"""echo working
[ {ATTEMPT} != 0 ] || until [ -e /outside/go ]; do sleep 0.2; done
echo {ATTEMPT} >>/outside/ended
printf {ATTEMPT} >$(results.attempt.path)"""


class Losses(Case):
    def setUp(self):
        super().setUp()
        self.outside, volume = self.folder()
        self.task = volume | {"results": [{"name": "attempt"}]}

    def linger(self, **spec):
        self.ns.create(task_run("run", step(FIRST_LINGERS), task=self.task, podTemplate=AWAY, **spec))
        pod = self.ns.working("taskrun/run")
        return pod["metadata"]["name"], pod["spec"]["nodeName"]

    def take_away(self, node, how, undo):
        """Returns the function that brings the node back, which is called at the end in any case."""
        pending = [undo]

        def restore():
            while pending:
                lab("node", pending.pop(), node)
            self.ns.kubectl("wait", "--for=condition=Ready", f"node/{node}", "--timeout=200s")

        self.addCleanup(restore)
        lab("node", how, node)
        return restore

    def evict(self, pod):
        eviction = thing("Eviction", pod, api="policy/v1")
        url = f"/api/v1/namespaces/{self.ns.name}/pods/{pod}/eviction"
        self.ns.kubectl("create", "--raw", url, "-f", "-", stdin=json.dumps(eviction))

    def test_a_partition_of_ten_seconds_costs_nothing(self):
        pod, node = self.linger(retries=1)
        heal = self.take_away(node, "cut", "heal")
        (self.outside / "go").touch()
        time.sleep(10)
        heal()
        status = self.succeeds("taskrun/run")
        self.assertEqual((status["podName"], status.get("retriesStatus")), (pod, None))
        self.assertEqual((self.outside / "ended").read_text(), "0\n")

    def test_the_old_attempt_is_ignored_when_a_long_partition_heals(self):
        self.setting("tekrun", "node-loss-grace", "5s")
        pod, node = self.linger(retries=1)
        heal = self.take_away(node, "cut", "heal")
        (self.outside / "go").touch()
        status = self.succeeds("taskrun/run")
        self.assertEqual((self.outside / "ended").read_text(), "0\n1\n", "the old attempt has finished too")
        self.assertIn(node, condition(status["retriesStatus"][0])["message"])
        self.assertNotEqual(self.ns.get("pod", "run-pod-retry1")["spec"]["nodeName"], node)
        heal()
        self.ns.create(task_run("after", step("true"), podTemplate={"nodeSelector": {"kubernetes.io/hostname": node}}))
        self.succeeds("taskrun/after")
        self.assertIsNone(self.ns.get("pod", pod))
        self.assertEqual(self.ns.status("taskrun/run"), status)
        self.assertEqual(status["results"][0]["value"], "1")

    def test_an_evicted_run_fails_and_is_not_run_again_unasked(self):
        pod, node = self.linger()
        self.evict(pod)
        self.ends("taskrun/run", "False", "PodEvicted", node, "tekrun.dev/infra-retries")
        until("the pod to go", lambda: not self.ns.items("pods"))
        self.assertFalse((self.outside / "ended").exists())

    def test_infra_retries_cover_an_eviction_and_never_a_steps_own_failure(self):
        annotations = {"tekrun.dev/infra-retries": "2"}
        self.ns.create(task_run("own", step("exit 3"), annotations=annotations))
        self.evict(self.linger(annotations=annotations)[0])
        status = self.succeeds("taskrun/run")
        self.assertEqual([condition(it)["reason"] for it in status["retriesStatus"]], ["PodEvicted"])
        self.assertNotIn("retriesStatus", self.ends("taskrun/own", "False", "StepFailed"))

    def test_a_step_that_ends_well_when_it_is_told_to_stop_has_not_succeeded(self):
        self.ns.create(task_run("run", step("trap 'exit 0' TERM; echo working; sleep 600 & wait")))
        pod = self.ns.working("taskrun/run")["metadata"]["name"]
        self.ns.patch(f"pod/{pod}", {"metadata": {"finalizers": ["tekrun.test/hold"]}})
        self.addCleanup(self.ns.patch, f"pod/{pod}", {"metadata": {"finalizers": None}})
        self.addCleanup(self.controller.ready)
        self.controller.kubectl("scale", "deployment/tekrun", "--replicas=0")
        try:
            until("the controller to go", lambda: not self.controller.items("pods"))
            self.evict(pod)
            until("the step to end", lambda: self.ns.get("pod", pod)["status"]["phase"] != "Running")
        finally:
            self.controller.kubectl("scale", "deployment/tekrun", "--replicas=1")
        self.ends("taskrun/run", "False", "PodEvicted")

    def test_a_step_that_runs_out_of_memory(self):
        limits = {"limits": {"memory": "24Mi"}}
        greedy = step("head -c 300000000 /dev/zero | tail -n 1", name="greedy", computeResources=limits)
        self.ns.create(task_run("run", greedy, step("true"), podTemplate=AMD64))
        status = self.ends("taskrun/run", "False", "StepOOM", "greedy", "24Mi")
        self.assertEqual([it["terminationReason"] for it in status["steps"]], ["Error", "Skipped"])

    def test_a_full_quota_is_waited_out(self):
        self.ns.create(thing("ResourceQuota", "one", api="v1", spec={"hard": {"pods": "1"}}))
        self.linger()
        self.ns.create(task_run("queued", step("true")))
        self.assertEqual(self.ns.waiting("taskrun/queued", "quota: one")["reason"], "ExceededResourceQuota")
        (self.outside / "go").touch()
        self.assertNotIn("retriesStatus", self.succeeds("taskrun/queued"))

    def test_a_pod_that_its_node_refuses_is_replaced_three_times_at_no_retry(self):
        unsafe = {"securityContext": {"sysctls": [{"name": "net.core.somaxconn", "value": "1024"}]}}
        self.ns.create(task_run("run", step("true"), podTemplate=unsafe))
        status = self.ends("taskrun/run", "False", "Failed", "refused the pod", "somaxconn")
        self.assertEqual((status["podName"], status.get("retriesStatus")), ("run-pod-again3", None))

    def test_a_retry_takes_its_claim_to_another_node(self):
        self.setting("tekrun", "node-loss-grace", "5s")
        mounted = {"workspaces": [{"name": "work"}]}
        script = f"echo {ATTEMPT} >>/workspace/work/seen; echo working; [ {ATTEMPT} != 0 ] || sleep 600"
        write = task("write", step(script), spec=mounted, retries=1, **mounted)
        read = task(
            "read", step('[ "$(xargs </workspace/work/seen)" = "0 1" ]'), spec=mounted, runAfter=["write"], **mounted
        )
        # Both amd64 nodes will do, and the controller's is the last resort.
        prefer = {
            "weight": 100,
            "preference": {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["amd64-2"]}]},
        }
        template = {
            "podTemplate": {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [prefer]}}}
        }
        self.ns.create(
            pipeline_run(
                "run", write, read, pipeline=mounted, workspaces=[claim_template("work")], taskRunTemplate=template
            )
        )
        self.assertEqual(self.ns.working("taskrun/run-write")["spec"]["nodeName"], "amd64-2")
        self.take_away("amd64-2", "off", "on")
        self.succeeds("pipelinerun/run")
        self.assertEqual(self.ns.get("pod", "run-write-pod-retry1")["spec"]["nodeName"], "amd64-1")

    def test_a_retry_whose_volume_is_on_the_lost_node_fails_and_says_so(self):
        self.setting("tekrun", "node-loss-grace", "5s")
        here = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["amd64-2"]}
        common = {"accessModes": ["ReadWriteOnce"], "storageClassName": "local"}
        volume = common | {"capacity": {"storage": "1Mi"}, "local": {"path": str(self.outside)}}
        volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}}
        claim = common | {"volumeName": self.ns.name, "resources": {"requests": {"storage": "1Mi"}}}
        self.addCleanup(self.ns.kubectl, "delete", "pv", self.ns.name, "--wait=false")
        self.ns.create(
            thing("PersistentVolume", self.ns.name, api="v1", spec=volume),
            thing("PersistentVolumeClaim", "disk", api="v1", spec=claim),
        )
        self.linger(retries=3, workspaces=[{"name": "work", "persistentVolumeClaim": {"claimName": "disk"}}])
        self.take_away("amd64-2", "cut", "heal")
        status = self.ends("taskrun/run", "False", "PodCreationFailed", "`disk`", "tied to the lost node amd64-2")
        self.assertEqual(len(status["retriesStatus"]), 1)

    def test_a_deleted_child_fails_its_pipeline_and_is_not_made_again(self):
        self.ns.create(pipeline_run("run", task("a", step(FIRST_LINGERS), spec=self.task)))
        self.ns.working("taskrun/run-a")
        self.ns.kubectl("delete", "taskrun/run-a")
        self.ends("pipelinerun/run", "False", "Failed", "`run-a` was deleted")
        self.assertEqual(self.ns.items("taskruns"), [])
