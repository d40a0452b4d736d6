"""The command line with `--cluster`, and Tekton's own."""

import json
import os
import signal
import subprocess
import unittest

from support import LAB, PATIENCE, TEKRUN, Case, lab, pipeline_run, step, task, task_run, tekrun, thing, until

TKN = os.environ.get("TKN")
GREET = thing(
    "Task", "greet", spec={"params": [{"name": "who"}], "steps": [step("echo hello $(params.who)", name="say")]}
)
PIPELINE = {
    "params": [{"name": "who"}],
    "tasks": [
        {"name": "first", "taskRef": {"name": "greet"}, "params": [{"name": "who", "value": "$(params.who)"}]},
        task("second", step("echo one; sleep 2", name="a"), step("echo two", name="b"), runAfter=["first"]),
    ],
}
SLOW = task("slow", step("echo working; sleep 600"))


class Tekrun(Case):
    def tekrun(self, command, *args, objects=(), check=True):
        stdin = "\n".join(map(json.dumps, objects))
        return tekrun(command, "--cluster", "-n", self.ns.name, *args, stdin=stdin, check=check)

    def test_a_pipeline_is_run_listed_shown_and_pruned(self):
        self.setting("config-defaults", "default-timeout-minutes", "9")
        self.ns.create(GREET)
        ran = self.tekrun("run", "-", "-p", "who=you", "-o", "json", objects=[thing("Pipeline", "tour", spec=PIPELINE)])
        self.assertRegex(ran.stderr, r"(?s)first/say +\| hello you\n.*second/a +\| one\n.*second/b +\| two\n")
        items = json.loads(ran.stdout)["items"]
        self.assertEqual([it["kind"] for it in items], ["PipelineRun", "TaskRun", "TaskRun"])
        self.assertEqual(items[0]["spec"]["timeouts"]["pipeline"], "9m0s")

        self.assertRegex(self.tekrun("list").stdout, r"^NAME .*\ntour-run-\w+ .*PipelineRun +Succeeded .*\n$")
        self.assertRegex(self.tekrun("show", "tour").stdout, r"(?s)first.*second")
        self.assertEqual(self.tekrun("logs", "last", "first").stdout, "hello you\n")
        self.assertEqual(self.tekrun("prune").stdout, "removed 0 runs, kept 1\n")
        self.assertEqual(self.tekrun("prune", "--keep", "0").stdout, "removed 1 run, kept 0\n")
        until("the children to go", lambda: not self.ns.items("taskruns,pods"))

    def test_each_kind_of_failure_has_its_exit_code(self):
        failed = self.tekrun("run", "-", objects=[task_run("run", step("echo oops; exit 4"))], check=False)
        self.assertEqual(failed.returncode, 1)
        self.assertIn("exited with code 4", failed.stderr)
        self.assertIn("oops", self.tekrun("show", "run").stdout)
        for objects, words in [
            ([task_run("run", step("true"))], "already exists"),
            ([thing("TaskRun", "lost", spec={"taskRef": {"name": "absent"}})], "no Task `absent`"),
        ]:
            refused = self.tekrun("run", "-", objects=objects, check=False)
            self.assertEqual(refused.returncode, 2)
            self.assertIn(words, refused.stderr)
        self.assertEqual(self.tekrun("list", "--context", "absent", check=False).returncode, 3)

    def test_a_task_in_the_files_replaces_the_clusters_whole(self):
        self.ns.create(thing("Task", "t", spec={"steps": [step("true")], "stepTemplate": {"workingDir": "/old"}}))
        self.tekrun("run", "-", objects=[thing("Task", "t", spec={"steps": [step("true")]})])
        self.assertEqual(self.ns.get("task/t")["spec"], {"steps": [step("true")]})

    def test_a_secret_in_the_files_does_not_replace_the_clusters(self):
        secret = lambda value: thing("Secret", "token", api="v1", stringData={"key": value})
        self.ns.create(secret("real"))
        refused = self.tekrun("run", "-", objects=[secret("stand-in"), task_run("run", step("true"))], check=False)
        self.assertIn("with other values", refused.stderr)
        self.assertEqual((self.ns.get("secret/token")["data"]["key"], self.ns.items("taskruns")), ("cmVhbA==", []))

    def start(self, *args, stdin=""):
        command = [LAB, "exec", TEKRUN, *args, "--cluster", "-n", self.ns.name]
        process = self.enterContext(
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )
        )
        self.addCleanup(process.kill)
        process.stdin.write(stdin)
        process.stdin.close()
        self.assertTrue(any("working" in line for line in process.stdout))
        return process

    def test_logs_are_followed_through_a_graceful_cancel(self):
        self.ns.create(pipeline_run("run", SLOW, pipeline={"finally": [task("tidy", step("echo tidied"))]}))
        follower = self.start("logs", "-f", "run")
        self.assertEqual(self.tekrun("cancel", "run", "--graceful").stdout, "PipelineRun run was cancelled\n")
        self.assertIn("tidied", follower.stdout.read())
        self.assertEqual(follower.wait(PATIENCE), 0)

    def test_ctrl_c_cancels_the_run(self):
        runner = self.start("run", "-", stdin=json.dumps(pipeline_run("run", SLOW)))
        runner.send_signal(signal.SIGINT)
        runner.stdout.read()
        self.assertEqual(runner.wait(PATIENCE), 130)
        self.ends("taskrun/run-slow", "False", "TaskRunCancelled")


@unittest.skipUnless(TKN, "TKN names no tkn program")
class Tkn(Case):
    def tkn(self, *args):
        return lab("exec", TKN, *args, "-n", self.ns.name).stdout

    def test_tkn_starts_lists_describes_follows_cancels_and_deletes(self):
        self.assertRegex(lab("exec", TKN, "version").stdout, r"Pipeline version: v\d.*tekrun")
        self.ns.create(
            GREET, thing("Pipeline", "tour", spec=PIPELINE), thing("Pipeline", "slow", spec={"tasks": [SLOW]})
        )
        self.assertIn("[say] hello task", self.tkn("task", "start", "greet", "-p", "who=task", "--showlog"))
        self.tkn("pipeline", "start", "tour", "-p", "who=tkn")
        self.assertRegex(
            self.tkn("pipelinerun", "logs", "--last", "-f"),
            r"(?s)\[first : say\] hello tkn.*\[second : a\] one.*\[second : b\] two",
        )
        name = self.ns.items("pipelineruns")[0]["metadata"]["name"]
        self.succeeds(f"pipelinerun/{name}")
        self.assertRegex(self.tkn("pipelinerun", "list"), f"{name} .* Succeeded")
        self.assertRegex(self.tkn("pipelinerun", "describe", name), f"{name}-second +second .* Succeeded")
        self.assertRegex(self.tkn("taskrun", "describe", f"{name}-second"), r"b +Completed")

        slow = json.loads(self.tkn("pipeline", "start", "slow", "--output", "json"))["metadata"]["name"]
        self.ns.create(task_run("alone", step("echo working; sleep 600")))
        self.ns.working(f"taskrun/{slow}-slow")
        self.tkn("pipelinerun", "cancel", slow)
        self.tkn("taskrun", "cancel", "alone")
        self.ends(f"pipelinerun/{slow}", "False", "Cancelled")
        self.ends("taskrun/alone", "False", "TaskRunCancelled")
        self.tkn("pipelinerun", "delete", "--all", "--force")
        self.tkn("taskrun", "delete", "--all", "--force")
        until("everything to go", lambda: not self.ns.items("pipelineruns,taskruns,pods"))
