"""Headless Chromium, driven over a pipe by its DevTools protocol."""

import json
import subprocess
from contextlib import contextmanager

FLAGS = [
    "--headless",
    # Containers run as root, where Chromium refuses to start otherwise.
    "--no-sandbox",
    "--disable-gpu",
    "--remote-debugging-pipe",
    # The browser's own errands, like the page, get no network.
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


class Tab:
    def __init__(self, process):
        self.events = []
        self._process = process
        self._unread = b""
        self._session = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read1()
            assert chunk, "Chromium has stopped"
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        request = {"id": 1, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while "id" not in (reply := self._receive()):
            pass
        return reply["result"]

    def heard(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, path, width):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **screen)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.heard("Page.loadEventFired"):
            self._receive()

    def evaluate(self, script):
        return self.call("Runtime.evaluate", expression=script, returnByValue=True)["result"][
            "value"
        ]


@contextmanager
def chromium(profile):
    # Chromium reads the protocol from descriptor 3, and answers on 4.
    command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *FLAGS]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, f"--user-data-dir={profile}"], **pipes) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()
