"""The web view in headless Chromium, against the real program and real containers."""

import hashlib
import json
import shutil
import signal
import threading
import unittest
from contextlib import ExitStack
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

from browser import ENTER, ESCAPE, TAB, Browser, until
from project import Project, long_log, step, task, task_run, thing

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><b>\"'&amp;"
WORK = "$(workspaces.work.path)"


def gate(name):
    return f"until [ -e {WORK}/{name} ]; do sleep 0.05; done"


GATED = thing(
    "Pipeline",
    "gated",
    workspaces=[{"name": "work"}],
    tasks=[
        task("first", step(f"echo ran >> {WORK}/count; echo one; {gate('a')}; echo two; {gate('b')}")),
        task("second", step(f"echo waiting; {gate('c')}; echo through"), runAfter=["first"]),
        task("third", step("echo at last"), runAfter=["second"]),
    ],
    **{"finally": [task("tidy", step("echo tidied"))]},
)


class Case(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser(cls.enterClassContext(ExitStack()))

    def setUp(self):
        self.project = Project(self.enterContext(ExitStack()))
        self.browser.open(self.project.link)
        self.browser.sees("main", "No runs yet")

    def tearDown(self):
        self.assertEqual(self.browser.errors(), [])

    def visit(self, run, query="", code=0):
        """Opens the page of a run, once that has ended."""
        self.assertEqual(self.project.run(run).wait(), code)
        self.browser.open(f"{self.project.site}/runs/{run['metadata']['name']}{query}")

    def stands(self, task, mark):
        self.browser.sees(f"#graph a[data-mark={mark}]", task)

    def in_view(self, selector):
        """The text of a line of the log, if the screen shows it."""
        script = """const [line, screen] = [arguments[0], ".screen"].map((it) => document.querySelector(it));
            const [inner, outer] = [line, screen].map((it) => it?.getBoundingClientRect());
            return line && inner.top >= outer.top && inner.bottom <= outer.bottom ? line.textContent : "";"""
        return self.browser.run(script, selector)

    def marks(self, words):
        until(f"{words!r} to be marked", lambda: words in self.in_view(".marked"))


class LiveRuns(Case):
    def start(self, *gates):
        self.work = self.project.folder / "work"
        self.work.mkdir()
        for name in gates:
            (self.work / name).touch()
        run = self.project.run(GATED, "-w", "work=work:rw")
        self.browser.click(".runs a", "gated")
        return run

    def resume(self):
        self.browser.click("#ask-resume")
        self.browser.click("dialog button", "Resume")

    def test_a_run_is_followed_cancelled_and_resumed(self):
        browser, run = self.browser, self.start()
        self.stands("first", "running")
        self.stands("second", "waiting")
        browser.sees(".lines", "one")
        self.assertEqual(browser.texts(".lines"), ["one"])
        (self.work / "a").touch()
        browser.sees(".lines", "one two")
        (self.work / "b").touch()
        self.stands("first", "succeeded")
        browser.sees(".lines", "waiting")

        browser.click("#ask-cancel")
        browser.click("dialog button", "Cancel, and run finally")
        browser.sees("#heading .badge", "Cancelled")
        self.stands("second", "stopped")
        self.stands("tidy", "succeeded")
        self.assertEqual(run.wait(), 1)

        cancelled = browser.url()
        self.resume()
        browser.sees("#heading", "Resumes")
        self.assertNotEqual(browser.url(), cancelled)
        self.stands("first", "kept")
        self.stands("second", "running")
        (self.work / "c").touch()
        browser.sees("#heading .badge", "Succeeded")
        self.assertEqual((self.work / "count").read_text(), "ran\n")
        until("the resume to be reaped", lambda: not self.project.children_of_ui())
        browser.click("#graph a", "first")
        browser.click("#task a", "its attempts and logs")
        browser.sees(".lines", "one two")
        browser.sees("#heading .badge", "Cancelled")

    def test_a_growing_log_is_followed_until_the_reader_scrolls_up(self):
        browser, work = self.browser, self.project.folder / "work"
        script = f"seq 500; {gate('a')}; seq 501 1000; {gate('b')}; seq 1001 1500"
        growing = thing("Task", "growing", workspaces=[{"name": "work"}], steps=[step(script)])
        work.mkdir()
        self.project.run(growing, "-w", "work=work:rw")
        browser.click(".runs a")

        def ends_with(line):
            until(line, lambda: self.in_view(".lines > :last-child") == line)

        ends_with("500")
        (work / "a").touch()
        ends_with("1000")
        browser.run("document.querySelector('.screen').scrollTop = 0")
        until("the log to be in the address", lambda: "step=" in browser.url())
        (work / "b").touch()
        browser.sees(".total", "1,500 lines")
        until("the first line", lambda: self.in_view(".lines > :first-child") == "1")
        browser.press("f")
        ends_with("1500")

    def cancelled_in_the_second_task(self):
        run = self.start("a", "b")
        self.stands("second", "running")
        self.browser.press("c")
        self.browser.click("dialog button", "Cancel now")
        self.assertEqual(run.wait(), 1)

    def test_a_resume_that_is_refused_says_why(self):
        self.cancelled_in_the_second_task()
        shutil.rmtree(self.work)
        self.resume()
        self.browser.sees("dialog [role=alert]", "the workspace `work` is gone")

    def test_a_resumed_run_outlives_the_web_view(self):
        self.cancelled_in_the_second_task()
        self.resume()
        self.stands("first", "kept")
        self.project.ui.send_signal(signal.SIGINT)
        self.browser.sees("#trouble", "tekrun does not answer")
        (self.work / "c").touch()
        self.assertIn("at last", self.project.tekrun("logs", "last", "-f"))
        self.assertIn("succeeded in", self.project.tekrun("show", "last"))


class Pages(Case):
    def test_markup_in_names_params_results_and_logs_stays_text(self):
        browser, text = self.browser, [{"name": "TEXT", "value": "$(params.text)"}]
        say = step('echo "$TEXT" | tee $(results.said.path)', env=text)
        tasks = [
            task("say", displayName=MARKUP) | {"taskSpec": {"results": [{"name": "said"}], "steps": [say]}},
            task("fan", step("true"), matrix={"params": [{"name": "each", "value": [MARKUP, "plain"]}]}),
            task("guarded", step("true"), when=[{"input": "$(params.text)", "operator": "in", "values": ["no"]}]),
        ]
        last = task("broken", {"image": "tekrun.local/host", "command": ["/<b>none</b>"]})
        spec = {"params": [{"name": "text"}], "tasks": tasks, "finally": [last]}
        run = thing("PipelineRun", "markup", pipelineSpec=spec, params=[{"name": "text", "value": MARKUP}])
        self.visit(run, code=1)
        page = browser.url()
        for address, selector, words in [
            (page, ".output .callout", "/<b>none</b>"),
            (page + "?task=say", ".node strong", MARKUP),
            (page + "?task=say", ".lines", MARKUP),
            (page + "?task=say", "#task-details", f"said {MARKUP}"),
            (page + "?task=fan&view=timeline", ".lane", f"each={MARKUP}"),
            (page + "?task=guarded", "#task .callout", "<script>alert(2)</script>"),
            (page + "?view=details", "#details", f"text {MARKUP}"),
            (page + "?task=<b>gone</b>", ".callout", "<b>gone</b>"),
            (self.project.site, ".runs", MARKUP),
        ]:
            browser.open(address)
            browser.sees(selector, words)
            self.assertEqual(browser.run("return document.querySelectorAll('main :is(img, script, b)').length"), 0)

    def test_attempts_and_the_critical_path_are_shown_and_reached_by_keys(self):
        browser = self.browser
        flaky = step("echo try $(context.task.retry-count); [ $(context.task.retry-count) = 1 ]", "flaky")
        tasks = [
            task("a", step("true")),
            task("b", step("echo before", "before"), flaky, runAfter=["a"], retries=1),
            task("aside", step("true"), when=[{"input": "x", "operator": "in", "values": ["y"]}]),
        ]
        self.visit(thing("PipelineRun", "keys", pipelineSpec={"tasks": tasks}))
        self.stands("When Expressions evaluated to false", "skipped")
        browser.press("t")
        browser.sees(".lane")
        self.assertEqual([it.split()[0] for it in browser.texts(".lane.critical")], ["a", "b"])
        browser.press("j")
        browser.sees(".lines", "try 1")
        browser.sees(".attempt", "step flaky exited with code 1")
        browser.sees(".attempt[aria-current]", "this machine linux/")
        browser.press("[")
        browser.sees(".lines", "before")
        browser.run("document.querySelector('.lane[href*=aside]').focus()")
        until("the first attempt", lambda: browser.press(TAB) or browser.texts(".attempt:focus"))
        browser.press(ENTER)
        browser.sees(".lines", "try 0")
        browser.open(browser.url())
        browser.sees(".lines", "try 0")
        browser.sees(".tabs [aria-current]", "Timeline")

    def test_a_remote_task_shows_where_it_came_from(self):
        text = json.dumps(thing("Task", "remote", steps=[step("true")]))
        (self.project.folder / "task.json").write_text(text)
        files = partial(SimpleHTTPRequestHandler, directory=self.project.folder)
        server = self.enterContext(HTTPServer(("127.0.0.1", 0), files))
        threading.Thread(target=server.serve_forever).start()
        self.addCleanup(server.shutdown)
        url = f"http://127.0.0.1:{server.server_port}/task.json"
        remote = {"name": "fetched", "taskRef": {"resolver": "http", "params": [{"name": "url", "value": url}]}}
        self.visit(thing("PipelineRun", "remote", pipelineSpec={"tasks": [remote]}))
        self.browser.sees("#task-details", f"URI {url} Digest sha256:{hashlib.sha256(text.encode()).hexdigest()}")

    def test_the_list_is_filtered_and_its_link_keeps_the_filter(self):
        browser, runs = self.browser, {"apple": "true", "apricot": "false", "banana": "true"}
        for name, script in runs.items():
            self.project.run(task_run(name, step(script))).wait()

        def lists(*names):
            until(str(names), lambda: tuple(browser.texts(".runs strong")) == names)

        lists("banana", "apricot", "apple")
        browser.press("/ap")
        lists("apricot", "apple")
        browser.click(".tabs a", "Failed")
        lists("apricot")
        browser.open(browser.url())
        lists("apricot")
        self.assertEqual(browser.url(), self.project.site + "/?q=ap&state=failed")
        browser.press("j" + ENTER)
        browser.sees(".output .callout", "exited with code 1")

    def test_a_long_log_has_colours_a_search_and_links_to_lines_in_few_elements(self):
        browser = self.browser
        self.visit(task_run("long", long_log(100_000)))
        until("the end", lambda: "#100000;" in self.in_view(".lines > :last-child"))
        self.assertLess(len(browser.texts(".lines > div")), 150)
        colours = (
            "return [...document.querySelectorAll('.lines :is(samp, span)')].map((it) => getComputedStyle(it).color)"
        )
        light = set(browser.run(colours))
        browser.look(1440, 1000, "dark")
        self.addCleanup(browser.look, 1440, 1000)
        self.assertEqual((len(light), len(light | set(browser.run(colours)))), (3, 6))

        browser.press("/REQUEST #5432")
        browser.sees(".tools output", "1 of 11")
        self.marks("#5432;")
        browser.press(ENTER + ESCAPE + "n")
        self.marks("#54321;")
        browser.sees(".marked .found", "#5432")
        self.assertTrue(browser.url().endswith("?attempt=1&step=step-main#L54321"), browser.url())
        browser.open(browser.url())
        self.marks("#54321;")
        browser.press("lj")
        self.marks("#54322;")

    def test_a_link_holds_no_key_and_a_browser_without_one_is_asked_for_it(self):
        browser = self.browser
        self.visit(task_run("secret", step("echo private")))
        browser.sees(".lines", "private")
        page = browser.url()
        browser.open(page + "#key=wrong")
        browser.sees(".lines", "private")
        self.assertEqual(browser.url(), page)

        browser.run("localStorage.clear()")
        browser.open(page)
        browser.click("#lock input")
        self.assertNotIn("secret", browser.run("return document.documentElement.outerHTML"))
        browser.press(self.project.link + ENTER)
        browser.sees(".lines", "private")
