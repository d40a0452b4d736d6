"""Headless Chromium, driven through ChromeDriver's WebDriver protocol."""

import base64
import json
import os
import re
import shutil
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

# Only an upper bound for a slow machine: no test asserts on how long something took.
PATIENCE = 120
ENTER, ESCAPE, TAB = "\ue007", "\ue00c", "\ue004"
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# A proxy in the environment is not for loopback.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def until(what: str, look: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.05)
    return found


def program(*names: str) -> str:
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        raise SystemExit(f"{names[0]} is not on PATH; on Debian, install chromium and chromium-driver")
    return found


class Browser:
    """One window with a new profile. `stack` closes it."""

    def __init__(self, stack: ExitStack) -> None:
        command = [program("chromedriver"), "--port=0"]
        driver = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(driver.terminate)
        ports = (re.search(r"successfully on port (\d+)", line) for line in driver.stdout or [])
        self.address = f"http://127.0.0.1:{next(filter(None, ports))[1]}/session"
        options = {
            "binary": program("chromium", "chromium-browser", "google-chrome"),
            "args": FLAGS + ["--no-sandbox"] * (os.geteuid() == 0),
        }
        wanted: dict[str, Any] = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}}
        wanted["timeouts"] = {"script": PATIENCE * 1000}
        self.address += "/" + self.call("", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]
        stack.callback(self.call, "", None, "DELETE")
        self.look(1440, 1000)

    def call(self, path: str, body: Any, method: str = "POST") -> Any:
        data = None if body is None else json.dumps(body).encode()
        try:
            with OPENER.open(urllib.request.Request(self.address + path, data, method=method)) as response:
                return json.load(response)["value"]
        except urllib.error.HTTPError as error:
            raise AssertionError(json.load(error)["value"]["message"]) from None

    def devtools(self, command: str, **params: Any) -> Any:
        return self.call("/goog/cdp/execute", {"cmd": command, "params": params})

    def look(self, width: int, height: int, scheme: str = "light", scale: float = 1) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.devtools("Emulation.setDeviceMetricsOverride", **size)
        self.devtools("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def open(self, address: str) -> None:
        """Loads a page anew, even if only its fragment differs."""
        for url in ["about:blank", address]:
            self.call("/url", {"url": url})

    def run(self, script: str, *args: Any) -> Any:
        """The value of a function's body, or of the promise that it returns."""
        return self.call("/execute/sync", {"script": script, "args": args})

    def url(self) -> str:
        return str(self.run("return location.href"))

    def texts(self, selector: str) -> list[str]:
        """The words of each of these elements that is shown."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((it) => it.checkVisibility()).map((it) => it.innerText)"""
        return [" ".join(text.split()) for text in self.run(script, selector)]

    def sees(self, selector: str, words: str = "") -> None:
        try:
            until(f"{words!r} in {selector}", lambda: any(words in text for text in self.texts(selector)))
        except AssertionError as error:
            raise AssertionError(f"{error}; the page has {self.texts('body')}") from None

    def click(self, selector: str, words: str = "") -> None:
        """Clicks with the mouse, so it fails on what is covered or disabled."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .find((it) => it.checkVisibility() && it.textContent.includes(arguments[1]))"""
        (element,) = until(f"{words!r} in {selector}", lambda: self.run(script, selector, words)).values()
        self.call(f"/element/{element}/click", {})

    def press(self, keys: str) -> None:
        actions = [{"type": kind, "value": key} for key in keys for kind in ["keyDown", "keyUp"]]
        self.call("/actions", {"actions": [{"type": "key", "id": "keys", "actions": actions}]})

    def errors(self) -> list[str]:
        """What scripts have thrown and the content security policy has refused, since the last call."""
        return [it["message"] for it in self.call("/se/log", {"type": "browser"}) if it["source"] != "network"]

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("/screenshot", None, "GET")))
