"""One round: a job under faults, the checks, and the same job again."""

import select
import shutil
import signal
import time
from collections import Counter

from cards import generations
from checks import check_complete, check_kept, check_named, check_synced, check_verdict, named
from faults import FAULTS
from jobs import MANNERS
from layout import lay_out
from rig import PATIENCE_S
from trees import KiB, assert_same, temporaries

POLL_S = 0.25
CHUNK = 256 * KiB
MISTAKE, NOTHING_ANSWERED, UNTRUSTED = 2, 3, 4
MAY_END_WITH = (0, 1, NOTHING_ANSWERED, -signal.SIGKILL, -signal.SIGINT)
STORED_JOBS_OUTLAST = {"stack", "wires", "nat", "command", "stall"}
TAKE_ROOM = {"fill the disk", "exceed the quota"}


class Copy:
    """One destination, and each version that has had a name there."""

    def __init__(self, top, name, stamped):
        self.top, self.root, self.stamped = top, top / name, stamped
        self.found, self.versions = {}, {}

    def read(self):
        found = named(self.root, self.stamped)
        return found, {f"{trash}/{path}": version for trash in self.top.glob(".fourwire-trash-*")
                       for path, version in named(trash, False).items()}

    def remember(self, found):
        self.found = found
        self.versions.update({version[:2]: path for path, version in found.items()})


class Round:
    def __init__(self, rig, plan, patience_s=PATIENCE_S):
        self.rig, self.plan, self.patience_s = rig, plan, patience_s
        self.tree, self.stamped = rig.share / f"seed-{plan.seed}", plan.action != "pipe"
        top = {"inbox": rig.disk, "get": rig.disk / "got"}.get(plan.action, rig.disk / "pool")
        self.copies = [Copy(top if where == "destination" else rig.volumes[where], self.tree.name,
                            self.stamped) for where in plan.targets]
        self.job = rig.job = MANNERS[plan.manner](rig, plan, self.tree)
        self.counts = Counter()
        # The manual says that a `get --overwrite` uses no trash.
        self.keeps_versions = plan.mode != "overwrite" or plan.action != "get"

    def _lay_out(self):
        watched = self.plan.manner == "watched"
        tree = self.tree.with_name("staged") if watched else self.tree
        lay_out(self.plan, tree, self.copies[-1].root)
        self.source = named(tree, self.stamped)
        for copy in self.copies:
            copy.remember(copy.read()[0])
        if watched:
            [copy] = self.copies
            copy.root.mkdir(exist_ok=True)
            shutil.copytree(copy.root, self.tree)
            self.job.watch(tree, copy.found, self.source,
                           lambda: self.rig.gate.at_rest(copy.read)[0] == self.source)

    def _steps(self, step):
        """About as many as the job has still to take, and seldom more."""
        count = 0
        for copy in self.copies:
            for path, version in self.source.items():
                if copy.found.get(path) != version and version[0] != "link":
                    count += -(-version[0] // CHUNK)
                    count += (step == "change") * (1 + (path in copy.found))
            count += (step == "change") * len(copy.found.keys() - self.source.keys())
        return count // len(self.copies) if step == "read" else count

    def _wait(self, until):
        """Until that time at most; the gate or the job's end wakes it."""
        select.select([self.rig.gate.bell, *self.job.ended], [], [],
                      min(max(until - time.monotonic(), 0), POLL_S))

    def _run(self, faults=()):
        """Faults strike at a count of disk calls, so a slow machine does not shift them."""
        gate, waiting, holding = self.rig.gate, list(faults), []
        steps, passed = {step: self._steps(step) for step in ("read", "change")}, Counter()

        def open_gate():
            if not waiting:
                return gate.open()
            step, goal = waiting[0].step, int(waiting[0].at * steps[waiting[0].step])
            gate.open(step, max(goal - passed[step], 0) + 1)
            passed[step] = goal

        self.rig.settle()
        open_gate()
        self.job.start()
        deadline = time.monotonic() + self.patience_s
        while (running := self.job.is_running()) or holding:
            assert time.monotonic() < deadline, f"the job hangs: no end in {self.patience_s} s"
            if not running:
                waiting.clear()
                gate.open()
            if gate.is_closed():
                if waiting:
                    holding.append(self._strike(waiting.pop(0)))
                open_gate()
            for held in [held for held in holding if held[0] <= time.monotonic() or not running]:
                holding.remove(held)
                self._mend(*held[1:])
            self._wait(min([deadline] + [held[0] for held in holding]))
        gate.open()
        return self.job.outcome()

    def _strike(self, fault):
        kind = FAULTS[fault.name]
        if fault.name in TAKE_ROOM and self.plan.mode != "mirror":
            self.keeps_versions = False  # the trash gives way on a full disk, but not a mirror's
        if kind.acts_on == "stack":
            self.rig.unsettled.add(fault.where)
        acting = kind.act(self.rig, fault)
        next(acting)
        if fault.name == "add a file to the card":
            self.source = named(self.tree)
        self.look()
        return time.monotonic() + fault.hold_s, fault, acting

    def _mend(self, fault, acting):
        try:
            next(acting)
        except StopIteration as end:
            self.counts["struck", fault.name] += end.value is not False

    def look(self):
        """What must hold at every moment."""
        for copy in self.copies:
            found, trash = self.rig.gate.at_rest(copy.read)
            check_named(found, self.source, copy.found, self.plan.mode == "mirror")
            if self.keeps_versions:
                check_kept(copy.versions, found, trash)
            copy.remember(found)
            self.counts["seen", "files in the trash"] |= bool(trash)

    def _judge(self, outcome, faults=()):
        names = {fault.name for fault in faults}
        self.look()
        # A proof that was damaged on the wire is no different from an impostor's.
        assert outcome.code in MAY_END_WITH or (
            outcome.code == UNTRUSTED and "corrupt bytes" in names), \
            f"exit code {outcome.code}: {outcome.text}"
        if self.plan.manner == "stored" and \
                {FAULTS[name].acts_on for name in names} <= STORED_JOBS_OUTLAST:
            assert outcome.code == 0, f"the stored job did not outlast its faults: {outcome.text}"
        if self.plan.action == "offload" and outcome.code >= 0:
            check_verdict(outcome.summary.get("verdict", ""), outcome.code, self.source,
                          [copy.found for copy in self.copies],
                          [set().union(*generations(copy.root)) if outcome.code == 0 else set()
                           for copy in self.copies])
        for copy in self.copies if outcome.code == 0 else ():
            assert outcome.summary["ok"], outcome.text
            check_complete(copy.found, self.source)
            check_synced(self.rig.gate.at_rest(lambda: self.rig.gate.unsynced(copy.root)))
        for key in ("saved_by_compression", "saved_by_deltas", "moved", "removed"):
            self.counts["seen", key.replace("_", " ")] |= bool(outcome.summary.get(key))

    def _finish(self):
        """A wire that was just mended, or a starved machine, may not answer a probe in time."""
        deadline = time.monotonic() + self.patience_s
        while (outcome := self._run()).code == NOTHING_ANSWERED and time.monotonic() < deadline:
            self.look()
            self.counts["runs", "repeated, as nothing answered"] += 1
            time.sleep(POLL_S)
        self._judge(outcome)
        assert outcome.code == 0, f"running it again did not finish it: {outcome.text}"

    def _check_end(self):
        for copy in self.copies:
            assert not temporaries(copy.root), f"left behind: {temporaries(copy.root)}"
            if self.plan.action not in ("pipe", "offload"):
                assert_same(self.tree, copy.root)

    def play(self):
        """Fails with AssertionError or LabError. Returns counts of what happened."""
        self.rig.settle()
        self._lay_out()
        is_done = False
        for faults in self.plan.runs:
            if is_done:
                break
            self.counts.update(("drawn", fault.name) for fault in faults)
            outcome = self._run(faults)
            self._judge(outcome, faults)
            is_done = outcome.code == 0
            self.counts["runs", "done in spite of faults" if is_done else "cut short"] += 1
        if not is_done or any(temporaries(copy.root) for copy in self.copies):
            self._finish()
        self._check_end()
        self.job.remove()
        crashes = self.rig.crashes()
        assert not crashes, crashes
        return self.counts
