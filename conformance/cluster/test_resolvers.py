"""Remote tasks, from real git, HTTP and registry servers."""

import base64
import json
import os
import subprocess
import sys
import unittest
from pathlib import Path

from support import AMD64, LAB, TEKRUN, TOOLS, Case, Namespace, lab, pipeline_run, step, task, thing, until

SOURCES = Path(__file__).with_name("sources.py")
SETTINGS = Namespace("tekton-pipelines-resolvers")
ON_AMD64 = {"taskRunTemplate": {"podTemplate": AMD64}}


def says(name, words=None):
    spec = {"results": [{"name": "said"}], "steps": [step(f"printf {words or name} >$(results.said.path)")]}
    return thing("Task", name, spec=spec)


def via(resolver, **params):
    return {"resolver": resolver, "params": [{"name": name, "value": value} for name, value in params.items()]}


def run_of(name, reference):
    return thing("TaskRun", name, spec={"taskRef": reference, "podTemplate": AMD64})


def pull_secret():
    auths = {"auths": {"private.lab.test": {"username": "lab", "password": "lab-password"}}}
    body = {"type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": json.dumps(auths)}}
    return thing("Secret", "pull", "v1", **body)


class Resolvers(Case):
    def setUp(self):
        super().setUp()
        self.site = self.folder()[0]
        command = [LAB, "exec", sys.executable, SOURCES, self.site]
        server = self.enterContext(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        )
        self.addCleanup(server.kill)
        self.url = server.stdout.readline().strip()

    def publish(self, path, content):
        (self.site / path).parent.mkdir(parents=True, exist_ok=True)
        (self.site / "draft").write_text(json.dumps(content))
        (self.site / "draft").rename(self.site / path)

    def commit(self, content):
        self.publish("app/task.yaml", content)
        script = (
            "git init -qb main; git add .; git -c user.name=a -c user.email=a@lab.test commit -qm a; git rev-parse HEAD"
        )
        return subprocess.check_output(["sh", "-ec", script], cwd=self.site / "app", text=True).strip()

    def bundle(self):
        self.publish("bundled.yaml", says("bundled"))
        place = f"private.lab.test/{self.ns.name}"
        lab("exec", sys.executable, SOURCES, self.site, place, "bundled.yaml")
        return f"{place}:1"

    def visits(self, ending):
        return sum(line.endswith(ending) for line in (self.site / "visits").read_text().splitlines())

    def said(self, status):
        return status["results"][0]["value"]

    def test_one_task_from_each_resolver_locally_and_on_the_cluster(self):
        commit = self.commit(says("cloned"))
        self.publish("served.yaml", says("served"))
        package = "api/v1/packages/tekton-task/tekton-catalog-tasks/listed/0.1.0"
        self.publish(package, {"data": {"manifestRaw": json.dumps(says("listed"))}})
        action = {"image": f"{TOOLS}:multi", "script": "printf acted >/tekton/results/said"}
        self.publish("action.yaml", thing("StepAction", "acted", "tekton.dev/v1beta1", spec=action))
        login = {"http-username": "me", "http-password-secret": "login", "http-password-secret-key": "token"}
        references = {
            "cloned": via("git", url=f"{self.url}/private/app.git", pathInRepo="task.yaml", gitToken="login"),
            "bundled": via("bundles", bundle=self.bundle(), name="bundled", kind="task", secret="pull"),
            "served": via("http", url=f"{self.url}/private/served.yaml", **login),
            "listed": via("hub", url=self.url, name="listed", version="0.1"),
            "stored": via("cluster", kind="task", name="stored", namespace=self.ns.name),
        }
        tasks = [{"name": name, "taskRef": it} for name, it in references.items()]
        remote_step = {"name": "remote", "ref": via("http", url=f"{self.url}/action.yaml")}
        tasks.append(task("acted", remote_step, spec={"results": [{"name": "said"}]}))
        names = [it["name"] for it in tasks]
        results = [{"name": "all", "value": " ".join(f"$(tasks.{it}.results.said)" for it in names)}]
        tasks.append({"name": "again", "taskRef": references["served"], "runAfter": ["served"]})
        self.publish("pipeline.yaml", thing("Pipeline", "all", spec={"tasks": tasks, "results": results}))
        run = thing("PipelineRun", "run", spec={"pipelineRef": via("http", url=f"{self.url}/pipeline.yaml")} | ON_AMD64)
        objects = [
            thing("Secret", "login", "v1", stringData={"token": "secret-word"}),
            pull_secret(),
            says("stored"),
            run,
        ]

        home, text = f"TEKRUN_HOME={self.folder()[0]}", "\n---\n".join(map(json.dumps, objects))
        locally = json.loads(lab("exec", "env", home, TEKRUN, "run", "-", "-o", "json", stdin=text).stdout)["items"]
        self.ns.create(*objects)
        self.succeeds("pipelinerun/run")
        for items in [locally, self.ns.items("pipelineruns,taskruns")]:
            status = {it["metadata"]["name"]: it["status"] for it in items}
            self.assertEqual(self.said(status["run"]), " ".join(names))
            self.assertEqual(status["run-cloned"]["provenance"]["refSource"]["digest"], {"sha1": commit})
            self.assertEqual(status["run-bundled"]["provenance"]["refSource"]["entryPoint"], "bundled")
            self.assertEqual(status["run"]["provenance"]["refSource"]["uri"], f"{self.url}/pipeline.yaml")
        self.assertEqual([self.visits(it) for it in ["served.yaml", "action.yaml", "0.1.0"]], [2, 2, 2])

    @unittest.skipUnless(os.environ.get("TKN"), "needs tkn")
    def test_a_bundle_of_tkns_under_the_field_of_v1beta1(self):
        self.publish("task.yaml", says("pushed"))
        bundle = f"registry.lab.test/{self.ns.name}:1"
        lab("exec", os.environ["TKN"], "bundle", "push", bundle, "-f", self.site / "task.yaml")
        run = run_of("run", {"name": "pushed", "bundle": bundle}) | {"apiVersion": "tekton.dev/v1beta1"}
        self.ns.create(run)
        self.assertEqual(self.said(self.succeeds("taskrun/run")), "pushed")
        home = f"TEKRUN_HOME={self.folder()[0]}"
        done = lab("exec", "env", home, TEKRUN, "run", "-", "-o", "json", stdin=json.dumps(run))
        self.assertEqual(self.said(json.loads(done.stdout)["items"][0]["status"]), "pushed")

    def test_a_new_leader_gives_later_tasks_the_same_commit(self):
        self.commit(says("task", "before"))
        gate, outside = self.folder()
        wait = task("wait", step("echo working; until [ -e /outside/open ]; do sleep 0.2; done"), spec=outside)
        reference = via("git", url=f"{self.url}/app.git", revision="main", pathInRepo="task.yaml")
        self.ns.create(
            pipeline_run("run", wait, {"name": "late", "taskRef": reference, "runAfter": ["wait"]}, **ON_AMD64)
        )
        self.ns.working("taskrun/run-wait")
        self.commit(says("task", "after"))
        self.controller.crash()
        self.controller.ready()
        (gate / "open").touch()
        self.assertEqual(self.said(self.succeeds("taskrun/run-late")), "before")
        self.ns.create(run_of("fresh", reference))
        self.assertEqual(self.said(self.succeeds("taskrun/fresh")), "after")

    def test_a_run_shows_what_it_waits_for_and_can_be_cancelled(self):
        slow = lambda name: via("http", url=f"{self.url}/slow/{name}.yaml")
        self.ns.create(
            run_of("patient", slow("task")), thing("PipelineRun", "run", spec={"pipelineRef": slow("never")})
        )
        self.assertEqual(self.ns.waiting("taskrun/patient", "resolver `http`")["reason"], "ResolvingTaskRef")
        self.assertEqual(self.ns.waiting("pipelinerun/run", "`never`")["reason"], "ResolvingPipelineRef")
        self.ns.patch("pipelinerun/run", {"spec": {"status": "Cancelled"}})
        self.ends("pipelinerun/run", "False", "Cancelled")
        self.publish("slow/task.yaml", says("late"))
        self.succeeds("taskrun/patient")

    def test_a_tenant_reads_only_what_is_its_own(self):
        other, bundle = self.namespace(), self.bundle()
        other.create(
            says("theirs"),
            pull_secret(),
            run_of("tagged", via("bundles", bundle=bundle, name="bundled", secret="pull")),
        )
        digest = self.succeeds("taskrun/tagged", ns=other)["provenance"]["refSource"]["digest"]["sha256"]
        pinned = via("bundles", bundle=f"{bundle}@sha256:{digest}", name="bundled", secret="pull")
        other.create(run_of("pinned", pinned))
        self.succeeds("taskrun/pinned", ns=other)

        theirs = via("cluster", kind="task", name="theirs", namespace=other.name)
        refusals = {
            "cached": (pinned, "name a pull secret"),
            "namespace": (theirs, "is not allowed"),
            "files": (via("git", url="file:///app.git", pathInRepo="task.yaml"), "on a server"),
            "itself": (via("http", url="http://localhost:9090/metrics"), "out of bounds"),
        }
        self.ns.create(*(run_of(name, reference) for name, (reference, _) in refusals.items()))
        for name, (_, words) in refusals.items():
            self.ends(f"taskrun/{name}", "False", "TaskRunResolutionFailed", words)

        SETTINGS.kubectl("create", "namespace", SETTINGS.name, check=False)
        self.addCleanup(SETTINGS.kubectl, "delete", "configmap", "cluster-resolver-config")
        SETTINGS.create(thing("ConfigMap", "cluster-resolver-config", "v1", data={"allowed-namespaces": other.name}))
        self.ns.create(run_of("allowed", theirs))
        self.assertIn(other.name, self.succeeds("taskrun/allowed")["provenance"]["refSource"]["uri"])

    def test_a_custom_resolver_gets_one_request(self):
        tasks = [{"name": name, "taskRef": via("vault", path="lint")} for name in "ab"]
        self.ns.create(pipeline_run("run", *tasks, **ON_AMD64), run_of("refused", via("other", path="lint")))
        requests = lambda kind: self.ns.items("resolutionrequests", "-l", f"resolution.tekton.dev/type={kind}")

        def answer(kind, status):
            [request] = until("a request", lambda: requests(kind))
            self.assertEqual(request["spec"], {"params": [{"name": "path", "value": "lint"}]})
            self.ns.patch(
                f"resolutionrequest/{request['metadata']['name']}", {"status": status}, "--subresource=status"
            )

        source = {"uri": "vault://lint", "digest": {"sha256": "0" * 64}}
        answer("vault", {"data": base64.b64encode(json.dumps(says("lint")).encode()).decode(), "refSource": source})
        answer("other", {"conditions": [{"type": "Succeeded", "status": "False", "message": "it is sealed"}]})
        self.ends("taskrun/refused", "False", "TaskRunResolutionFailed", "it is sealed")
        self.succeeds("pipelinerun/run")
        self.assertEqual(self.ns.status("taskrun/run-b")["provenance"]["refSource"], source)
        [request] = requests("vault")
        self.assertEqual(request["status"]["conditions"][0]["status"], "True")
        self.assertEqual(request["metadata"]["ownerReferences"][0]["name"], "run")
