"""One round: a job under faults, the checks, and the same job again."""

import os
import random
import shutil
import signal
import time
from collections import Counter

from checks import check_complete, check_named, named
from faults import FAULTS
from rig import PATIENCE_S
from trees import KiB, assert_same, temporaries

POLL_S = 0.01
NOTHING_ANSWERED, UNTRUSTED = 3, 4
MAY_END_WITH = (0, 1, NOTHING_ANSWERED, -signal.SIGKILL, -signal.SIGINT)
OLD_TIME = 1_000_000_000


def _write(path, data, sparse=False):
    with path.open("wb") as file:
        file.truncate(len(data))
        file.seek(len(data) // 2 if sparse else 0)
        file.write(data[file.tell():])


def _lay_out(plan, tree, copy):
    """Makes the source, and whatever is at the destination beforehand."""
    draw = random.Random(plan.seed)
    for file in plan.files:
        path, old = tree / file.path, copy / file.path
        path.parent.mkdir(parents=True, exist_ok=True)
        data = draw.randbytes(file.size)
        if file.kind == "symlink":
            path.symlink_to("nowhere")
        elif file.kind == "hardlink":
            os.link(tree / plan.files[0].path, path)
        else:
            _write(path, data, file.kind == "sparse")
        if file.old:
            old.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, old)
        if file.old in ("edited", "other"):
            kept = path.read_bytes()[:300 * KiB] if file.old == "edited" else b""
            _write(old, kept + draw.randbytes(max(file.size - len(kept), 1)))
            os.utime(old, (OLD_TIME, OLD_TIME))


class Round:
    def __init__(self, rig, plan):
        self.rig, self.plan = rig, plan
        self.name = f"seed-{plan.seed}"
        self.tree, self.copy = rig.share / self.name, rig.disk / self.name
        self.caller = rig.destination if plan.action == "get" else rig.source
        self.size = sum(file.size for file in plan.files if file.old != "same")
        self.counts = Counter()

    def _start(self, *options):
        options = (*self.plan.options, *options, "--json")
        if self.plan.action == "send":
            return self.caller.start("send", self.tree, "nas:", *options)
        if self.plan.action == "get":
            return self.caller.start("get", f"desk:share/{self.name}", self.caller.inbox, *options)
        name = self.plan.files[0].path
        with (self.tree / name).open("rb") as pipe:
            return self.caller.start("send", "-", f"nas:{self.name}", "--name", name, *options,
                                     stdin=pipe)

    def _disturb(self, faults):
        """Faults strike by the bytes that have crossed, so a slow machine does not shift them."""
        rig, waiting, holding = self.rig, list(faults), []
        began, deadline = rig.carried(), time.monotonic() + PATIENCE_S
        rig.job = self._start("--limit", int(self.size / self.plan.length_s))
        while holding or (waiting and rig.job.is_running() and time.monotonic() < deadline):
            if waiting and rig.job.is_running() and \
                    rig.carried() - began >= waiting[0].at * self.size:
                fault = waiting.pop(0)
                acting = FAULTS[fault.name].act(rig, fault)
                next(acting)
                holding.append((time.monotonic() + fault.hold_s, fault, acting))
                continue
            for held in [held for held in holding if held[0] <= time.monotonic()]:
                holding.remove(held)
                self._mend(*held[1:])
            time.sleep(POLL_S)
        return rig.job.wait(None, PATIENCE_S)

    def _mend(self, fault, acting):
        try:
            next(acting)
        except StopIteration as end:
            self.counts["struck", fault.name] += end.value is not False

    def _named(self, root):
        return named(root, stamped=self.plan.action != "pipe")

    def _judge(self, result, source, before, faults=()):
        found = self._named(self.copy)
        check_named(found, source, before)
        # A proof that was damaged on the wire is no different from an impostor's.
        may_distrust = any(fault.name == "corrupt bytes" for fault in faults)
        assert result.code in MAY_END_WITH or (may_distrust and result.code == UNTRUSTED), \
            f"exit code {result.code}: {result.text}"
        if result.code == 0:
            assert result.json["ok"], result.text
            check_complete(found, source)
        assert not self.rig.crashes(), self.rig.crashes()
        return found

    def _finish(self):
        """A wire that was just mended, or a starved machine, may not answer a probe in time."""
        deadline = time.monotonic() + PATIENCE_S
        while True:
            self.rig.settle(self.caller)
            result = self._start().wait(None, PATIENCE_S)
            if result.code != NOTHING_ANSWERED or time.monotonic() > deadline:
                return result
            self.counts["runs", "repeated, as nothing answered"] += 1

    def play(self):
        """Fails with AssertionError or LabError. Returns counts of what happened."""
        _lay_out(self.plan, self.tree, self.copy)
        source, found = self._named(self.tree), self._named(self.copy)
        for faults in self.plan.runs:
            self.rig.settle(self.caller)
            self.counts.update(("drawn", fault.name) for fault in faults)
            result = self._disturb(faults)
            found = self._judge(result, source, found, faults)
            self.counts["runs", "cut short" if result.code else "done in spite of faults"] += 1
        result = self._finish()
        self._judge(result, source, found)
        assert result.code == 0, f"running it again did not finish it: {result.text}"
        assert not temporaries(self.copy), f"left behind: {temporaries(self.copy)}"
        if self.plan.action != "pipe":
            assert_same(self.tree, self.copy)
        return self.counts
