"""Headless Chromium, driven through chromedriver's HTTP protocol."""

import base64
import http.client
import json
import os
from contextlib import closing

from tests.support.kube import eventually
from tests.support.servers import Process, free_ports, program

PROGRAMS = ("chromium", "chromedriver")
ENTER, TAB, HOME, END, RIGHT, DOWN = "\ue007", "\ue004", "\ue011", "\ue010", "\ue014", "\ue015"

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


class Browser:
    def __init__(self, folder):
        [self._port] = free_ports(1)
        self._driver = Process("chromedriver", [f"--port={self._port}"], folder)
        self._flags = [*_FLAGS, f"--user-data-dir={folder}/profile"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            self._flags.append("--no-sandbox")
        self._session = ""

    def __enter__(self):
        self._driver.start()
        try:
            self._driver.wait_until(lambda: self._call("GET", "/status")["ready"])
            wanted = {
                "goog:chromeOptions": {"binary": program("chromium"), "args": self._flags},
                "goog:loggingPrefs": {"browser": "WARNING"},
            }
            started = self._call("POST", "/session", capabilities={"alwaysMatch": wanted})
        except BaseException:
            self._driver.kill()
            raise
        self._session = f"/session/{started['sessionId']}"
        return self

    def __exit__(self, *_):
        try:
            self._call("DELETE", "")
        finally:
            self._driver.kill()

    @property
    def address(self):
        return self.run("return location.href")

    def open(self, url, width=1280, height=800, scheme="light"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self._call("POST", "/url", url="about:blank")
        self._devtools("Emulation.setDeviceMetricsOverride", **size)
        self._devtools("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self._call("POST", "/url", url=url)

    def run(self, script, *arguments):
        return self._call("POST", "/execute/sync", script=script, args=arguments)

    def texts(self, selector):
        texts = self.run("return [...document.querySelectorAll(arguments[0])].map(e => e.innerText)", selector)
        return [" ".join(text.split()) for text in texts]

    def shows(self, words, selector="main"):
        """Wait until the words are there, and give all of that element's text."""

        def found():
            return next((text for text in self.texts(selector) if words in text), None)

        try:
            eventually(found, timeout=30)
        except AssertionError:
            raise AssertionError(f"no {words!r} in {selector} of:\n{self.texts('body')[0]}") from None
        return found()

    def follow(self, words):
        """Click the first link with these words."""
        self.shows(words, "a")
        self._call("POST", f"{self._element('partial link text', words)}/click")

    def click(self, selector):
        """In its middle."""
        self._call("POST", f"{self._element('css selector', selector)}/click")

    def back(self):
        self._call("POST", "/back")

    def reload(self):
        self._call("POST", "/refresh")

    def focused(self):
        """What a screen reader would call the element that has the keyboard."""
        return self.run("return document.activeElement.ariaLabel ?? document.activeElement.innerText")

    def type(self, selector, keys):
        self._call("POST", f"{self._element('css selector', selector)}/value", text=keys)

    def press(self, keys):
        """Into whatever has the focus."""
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self._call("POST", "/actions", actions=[{"type": "key", "id": "keyboard", "actions": strokes}])

    def drag(self, selector, start, end):
        """Both places are in pixels to the right of the element's middle."""
        origin = self._call("POST", "/element", using="css selector", value=selector)
        grab, pull = ({"type": "pointerMove", "origin": origin, "x": x, "y": 0} for x in (start, end))
        steps = [grab, {"type": "pointerDown", "button": 0}, pull, {"type": "pointerUp", "button": 0}]
        self._call("POST", "/actions", actions=[{"type": "pointer", "id": "mouse", "actions": steps}])

    def complaints(self):
        """Exceptions and breaches of the content policy since the last call, but not the API's refusals."""
        entries = self._call("POST", "/se/log", type="browser")
        return [entry["message"] for entry in entries if "/api/v1/" not in entry["message"]]

    def screenshot(self):
        return base64.b64decode(self._call("GET", "/screenshot"))

    def _element(self, using, value):
        [identifier] = self._call("POST", "/element", using=using, value=value).values()
        return f"/element/{identifier}"

    def _devtools(self, command, **parameters):
        self._call("POST", "/goog/cdp/execute", cmd=command, params=parameters)

    def _call(self, method, path, /, **body):
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=120)) as connection:
            connection.request(method, self._session + path, json.dumps(body) if method == "POST" else None)
            response = connection.getresponse()
            value = json.load(response)["value"]
        assert response.status == 200, value["message"]
        return value
