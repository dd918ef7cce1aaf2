"""Headless Chromium on a host, driven by mouse and keys through its DevTools pipe."""

import base64
import json
import os
import select
import signal
import subprocess
from pathlib import Path
from typing import Any

from .node import Node
from .util import LabError, need, wait_for

ANSWER_SECONDS = 60
SHIFT, CONTROL = 8, 2
KEYS = {"Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, " ": 32, "PageDown": 34, "End": 35,
        "Home": 36, "ArrowUp": 38, "ArrowDown": 40}
FLAGS = """--headless --no-sandbox --disable-gpu --disable-background-networking --no-proxy-server
--disable-component-update --disable-extensions --no-first-run --disable-dev-shm-usage --lang=en-US
--font-render-hinting=none --disable-lcd-text --hide-scrollbars --remote-debugging-pipe""".split()

# The smallest visible element that matches and holds the text. A modal dialog hides the rest.
FIND = """(selector, text, within = document) => {
  const top = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document;
  return [...within.querySelectorAll(selector)]
    .filter((e) => top.contains(e) && e.checkVisibility() && !e.disabled &&
                   (e.textContent.includes(text) || e.ariaLabel?.includes(text)))
    .sort((a, b) => text ? a.textContent.length - b.textContent.length : 0)[0];
}"""


class Browser:
    def __init__(self, node: Node) -> None:
        """It runs on the node's host, which has no route out."""
        self.problems: list[str] = []  # exceptions, and breaches of the content policy
        self.requests: list[str] = []
        self._buffer, self._serial, self._session = b"", 0, ""
        self._navigated = False
        folder = node.new_file(".browser").with_suffix(".profile")
        self._process = node.host.spawn(
            "sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", need("chromium"), *FLAGS,
            f"--user-data-dir={folder}", "about:blank", env={"HOME": str(folder)},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0)
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        attached = self.call("Target.attachToTarget", targetId=target, flatten=True)
        self._session = attached["sessionId"]
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        self.resize(1240, 860)

    def _receive(self) -> Any:
        assert self._process.stdout
        while b"\0" not in self._buffer:
            ready = select.select([self._process.stdout], [], [], ANSWER_SECONDS)[0]
            more = ready and os.read(self._process.stdout.fileno(), 1 << 20)
            if not more:
                raise LabError("the browser does not answer")
            self._buffer += more
        message, _, self._buffer = self._buffer.partition(b"\0")
        return json.loads(message)

    def _note(self, event: str, facts: Any) -> None:
        if event == "Runtime.exceptionThrown":
            self.problems.append(json.dumps(facts["exceptionDetails"])[:1000])
        elif event == "Log.entryAdded" and facts["entry"]["level"] == "error":
            if facts["entry"]["source"] != "network":
                self.problems.append(facts["entry"]["text"])
        elif event in ("Page.frameNavigated", "Page.navigatedWithinDocument"):
            self._navigated = self._navigated or facts.get("navigationType") != "historyApi"
        elif event == "Network.requestWillBeSent":
            self.requests.append(facts["request"]["url"])

    def call(self, method: str, **parameters: Any) -> Any:
        assert self._process.stdin
        self._serial += 1
        request = {"id": self._serial, "method": method, "params": parameters,
                   **({"sessionId": self._session} if self._session else {})}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != self._serial:
            self._note(message.get("method"), message.get("params"))
        if "error" in message:
            raise LabError(f"{method}: {message['error']}")
        return message["result"]

    def evaluate(self, expression: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                           awaitPromise=True)
        if "exceptionDetails" in answer:
            raise LabError(f"{expression}: {answer['result'].get('description')}")
        return answer["result"].get("value")

    def open(self, url: str) -> None:
        self._load("Page.navigate", url=url)

    def reload(self) -> None:
        """As if the page were opened in a new tab, without the cost of one."""
        self.evaluate("sessionStorage.clear(); history.replaceState(null, '', '/')")
        self._load("Page.reload")

    def _load(self, method: str, **parameters: Any) -> None:
        self._navigated = False
        self.call(method, **parameters)
        while not self._navigated:
            message = self._receive()
            self._note(message.get("method"), message.get("params"))

    def resize(self, width: int, height: int) -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def use_scheme(self, scheme: str) -> None:
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])

    def _await(self, selector: str, text: str, then: str, timeout: float = 20) -> Any:
        expression = (f"(e => e && [{then}])(({FIND})({json.dumps(selector)}, {json.dumps(text)}))")

        def look() -> list[Any]:
            return list(self.evaluate(expression) or [])
        try:
            return wait_for(look, timeout=timeout, every=0.05)[0]
        except LabError as error:
            shown = " ".join(self.evaluate("document.body.innerText").split())
            raise LabError(f"no {selector} with {text!r}: {self.problems}\n{shown}") from error

    def see(self, selector: str, text: str = "", timeout: float = 20) -> str:
        """Waits for such an element, and returns its text."""
        return str(self._await(selector, text, "e.value || e.textContent", timeout))

    def texts(self, selector: str) -> list[str]:
        return list(self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})]"
                                  ".filter(e => e.checkVisibility()).map(e => e.textContent)"))

    def gone(self, selector: str, text: str = "") -> None:
        try:
            wait_for(lambda: not any(text in shown for shown in self.texts(selector)), every=0.05)
        except LabError:
            raise LabError(f"{selector} stays: {self.texts(selector)}") from None

    def _middle(self, selector: str, text: str, inner: str = "") -> dict[str, float]:
        part = f"e = ({FIND})('button', {json.dumps(inner)}, e)"
        box = self._await(selector, text, f"""({part if inner else "e"}) &&
            (e.scrollIntoView({{block: "nearest"}}), e.getBoundingClientRect().toJSON())""")
        if not box:
            raise LabError(f"{selector} with {text!r} has no button {inner!r}")
        return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}

    def click(self, selector: str, text: str = "", *, button: str = "", times: int = 1,
              modifiers: int = 0) -> None:
        """With `button`, clicks the one in that element that has this text."""
        point = self._middle(selector, text, button)
        for number in range(1, times + 1):
            for kind in ("mousePressed", "mouseReleased"):
                self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=number,
                          modifiers=modifiers, **point)

    def press(self, *keys: str, modifiers: int = 0) -> None:
        for key in keys:
            text = "" if modifiers & CONTROL else {"Enter": "\r"}.get(key, key * (len(key) == 1))
            for kind in ("keyDown", "keyUp"):
                self.call("Input.dispatchKeyEvent", type=kind, key=key, modifiers=modifiers,
                          text=text * (kind == "keyDown"),
                          windowsVirtualKeyCode=KEYS.get(key) or ord(key.upper()) * key.isalnum())

    def type(self, selector: str, text: str) -> None:
        """Replaces a field's text."""
        self._await(selector, "", "(e.focus(), e.select(), true)")
        self.call("Input.insertText", text=text)

    def drop(self, selector: str, text: str, *paths: Path) -> None:
        """Drags files from the desktop onto an element."""
        point = self._middle(selector, text)
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            self.call("Input.dispatchDragEvent", type=kind, data=data, **point)

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def close(self) -> None:
        self._process.terminate()
        self._process.communicate(timeout=ANSWER_SECONDS)


class Page:
    """A running `fourwire ui`."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.server = node.start("ui", env={"HOME": str(node.files)})
        self.url = wait_for(lambda: self.server.so_far().out, "the address").strip()
        self.origin, _, self.token = self.url.partition("/#token=")
        self.port = int(self.origin.rpartition(":")[2])

    def __enter__(self) -> "Page":
        return self

    def __exit__(self, *_: object) -> None:
        self.server.signal(signal.SIGTERM)
        self.server.wait()
