"""The ways to run a round's job. Each has start(), is_running(), outcome() and `ended`, which are
descriptors to wait on."""

import os
import time
from collections import namedtuple

from layout import turn_into
from rig import PATIENCE_S

Outcome = namedtuple("Outcome", "code summary text")
ASK_EVERY_S = 1.5


class Attached:
    def __init__(self, rig, plan, tree):
        self.plan, self.tree = plan, tree
        self.node = {"get": lambda: rig.destination, "relay": rig.relay}.get(
            plan.action, lambda: rig.source)()
        self.running, self.ended = None, []
        name, pool = tree.name, "nas:pool"
        self.words = {
            "inbox": ["send", tree, "nas:"],
            "get": ["get", f"desk:share/{name}", rig.destination.inbox / "got"],
            "pipe": ["send", "-", f"nas:pool/{name}", "--name", plan.files[0].path],
            "local": ["send", tree, rig.drive],
            "relay": ["send", f"desk:share/{name}", pool],
            "offload": ["offload", tree, "--to", rig.drive, "--to", pool],
        }.get(plan.action, ["send", tree, pool])
        self.options = [*plan.options, *([f"--{plan.mode}"] if plan.mode != "new" else [])]

    def _follow(self, *words, **options):
        self.running = self.node.start(*words, "--json", **options)
        self.ended = [os.pidfd_open(self.running.pid)]

    def start(self):
        if self.plan.action != "pipe":
            return self._follow(*self.words, *self.options)
        with (self.tree / self.plan.files[0].path).open("rb") as pipe:
            return self._follow(*self.words, *self.options, stdin=pipe)

    def id(self):
        """None if its node is down, or it has ended."""
        said = self.node.run("debug", "call", "transfer", "state", code=None)
        return next((job["id"] for job in ([] if said.code else said.json["jobs"])
                     if not job["ended"] and self.tree.name in job["what"]), None)

    def is_running(self):
        return self.running.is_running()

    def signal(self, number):
        self.running.signal(number)

    def outcome(self):
        os.close(self.ended.pop())
        result = self.running.wait(None)
        return Outcome(result.code, result.json if result.code >= 0 else {}, result.text[-3000:])

    def remove(self):
        pass


class Stored(Attached):
    def start(self):
        self._id = self.node.json(*self.words, *self.options, "--detach")["id"]
        self._follow("wait", self._id)

    def id(self):
        return self._id

    def is_running(self):
        """A fault may end the node before `wait` has first reached it."""
        if super().is_running():
            return True
        if [line.get("cause") for line in self.running.so_far().lines] != ["not_running"]:
            return False
        os.close(self.ended.pop())
        time.sleep(0.5)
        self._follow("wait", self._id)
        return True


class Watched(Attached):
    """The first start changes the source. The copy must follow by itself, or the job report a
    failure. Since that is retried only after 30 s, further starts ask for a run."""

    def watch(self, staged, old, new, has_followed):
        """The tree is now as `old` lists it, and so is its copy."""
        self._change = lambda: turn_into(self.tree, staged, old, new)
        self._has_followed = has_followed
        self._config, words = self.node.config.read_text(), [*map(str, self.options), "--"]
        lines = [f"{word[2:]} = {'yes' if after.startswith('--') else after}"
                 for word, after in zip(words, words[1:]) if word.startswith("--")]
        # A mirror of nothing would be refused.
        lines += ["force = yes"] * (self.plan.mode == "mirror")
        self.node.configure("\n".join([f"[job {self.tree.name}]", f"from = {self.tree}",
                                       f"to = {self.words[2]}", "watch = yes", *lines]))
        self.node.reload()
        self.node.run("run", self.tree.name, "--wait", timeout=PATIENCE_S)

    def start(self):
        if not self._change:
            return self._follow("run", self.tree.name, "--wait")
        self._change()
        self._change, self._code, self._asked = None, None, time.monotonic()

    def is_running(self):
        if self.running:
            return super().is_running()
        if self._code is None and time.monotonic() - self._asked > ASK_EVERY_S:
            self._code = 0 if self._has_followed() else 1 if self._has_failed() else None
            self._asked = time.monotonic()
        return self._code is None

    def _has_failed(self):
        said = self.node.run("debug", "call", "transfer", "schedules", code=None)
        return not said.code and any(each["record"]["failures"] for each in said.json["schedules"])

    def outcome(self):
        """A copy that has followed is not yet a job that said done."""
        return super().outcome() if self.running else Outcome(1, {}, "it was watched")

    def remove(self):
        self.node.config.write_text(self._config)
        self.node.reload()


MANNERS = {"attached": Attached, "stored": Stored, "watched": Watched}
