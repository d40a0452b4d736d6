"""One bad object fails alone, and the controller goes on without a restart."""

import json

from support import Case, claim_template, lab, pipeline_run, step, task, task_run, tekrun

SEND = """
import http.client, ssl, sys
# The webhook's certificate signs itself, and nothing is read from it but a status.
trust = ssl.create_default_context()
trust.check_hostname, trust.verify_mode = False, ssl.CERT_NONE
webhook = http.client.HTTPSConnection(sys.argv[1], context=trust, timeout=120)
webhook.request("POST", "/validate", b" " * int(sys.argv[2]), {"Content-Type": "application/json"})
print(webhook.getresponse().status)
"""


def multiplying(count):
    """Each default is the one before it, a hundred times."""
    defaults = ["x" * 1000] + [f"$(params.p{number})" * 100 for number in range(count)]
    return [{"name": f"p{number}", "default": default} for number, default in enumerate(defaults)]


class Limits(Case):
    def setUp(self):
        super().setUp()
        self.controller.ready()
        self.pod = self.controller.get("pod", self.controller.leader())

    def the_controller_goes_on(self):
        self.ns.create(task_run("plain", step("true")))
        self.succeeds("taskrun/plain")
        restarts = lambda pod: pod["status"]["containerStatuses"][0]["restartCount"]
        self.assertEqual(restarts(self.controller.get("pod", self.pod["metadata"]["name"])), restarts(self.pod))

    def test_objects_that_would_take_all_memory_or_time_end_quickly(self):
        ten = list(range(10))
        costly = "".join(f"{ten}.all(x{number}, " for number in range(12)) + "true" + ")" * 12
        wide = [{"name": f"m{number}", "value": list(map(str, ten))} for number in range(12)]
        void = task("a", step("true"), matrix={"params": [*wide, {"name": "none", "value": []}]})
        colliding = [{"name": name, "emptyDir": {}} for name in ("w56576", "w533376")]
        self.ns.create(
            pipeline_run("growing", task("a", step("$(params.p7)")), pipeline={"params": multiplying(7)}),
            pipeline_run("costly", task("a", step("true"), when=[{"cel": costly}])),
            pipeline_run("void", void, workspaces=[claim_template("w")]),
            task_run("colliding", step("true"), workspaces=colliding),
        )
        self.ends("pipelinerun/growing", "False", "PipelineValidationFailed", "64 MiB")
        self.ends("pipelinerun/costly", "False", "CELEvaluationFailed", "too costly")
        self.ends("pipelinerun/void", "True", "Completed")
        self.succeeds("taskrun/colliding")
        self.the_controller_goes_on()

    def test_a_run_that_nests_too_deeply_to_be_read_hides_no_other(self):
        self.ns.create(task_run("deep", step("true")))
        self.succeeds("taskrun/deep")
        nest = json.loads("[" * 300 + "]" * 300)
        self.ns.patch("taskrun/deep", {"status": {"nest": nest}}, "--subresource=status")
        self.assertEqual(self.ns.status("taskrun/deep")["nest"], nest)
        self.the_controller_goes_on()
        listed = tekrun("list", "--cluster", "-n", self.ns.name).stdout
        self.assertCountEqual([row.split()[0] for row in listed.splitlines()], ["NAME", "deep", "plain"])

    def test_a_webhook_refuses_a_body_past_its_limit(self):
        ports = self.pod["spec"]["containers"][0]["ports"]
        (port,) = (it["containerPort"] for it in ports if "metrics" not in it["name"])
        address = f"{self.pod['status']['podIP']}:{port}"
        for size, status in [(8 << 20, "400"), ((8 << 20) + 1, "413")]:
            self.assertEqual(lab("exec", "python3", "-c", SEND, address, str(size)).stdout.strip(), status)
        self.the_controller_goes_on()
