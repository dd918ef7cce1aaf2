"""A round whose receiver's calls are recorded, so that a power cut is tried at every one."""

import os
import signal

from checks import MOVING
from netlab import wait_for
from netlab.node import BUILD, Running
from powercut import RECORDED, TEMPORARY, Disk, Unsafe, contents
from rig import PATIENCE_S
from round import Round
from sending import wait_idle
from syscalls import read_calls, recording

EVERY_CUT = "cut the power in a model"


class MirroredDisk(Disk):
    """A mirror may take a file's name away, if a power cut would leave it another."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._moved = {}  # each new name, and the one that it had

    def _is_final(self, path):
        return super()._is_final(path) and MOVING not in path

    def _rename(self, call):
        old, new = self._paths(call)
        if old not in self.names or TEMPORARY.fullmatch(os.path.basename(old)):
            return super()._rename(call)
        if new in self.names:
            raise Unsafe(f"{old} is moved onto {new}")
        if not self._is_reachable(os.path.dirname(new)):
            raise Unsafe(f"{old} is moved into a folder that is not synced")
        self._moved[new] = old
        return self._name(call, new, self.names.pop(old))

    def _unlink(self, call):
        path = self._paths(call)[0]
        if path not in self.names or not self.names[path].is_folder:
            return super()._unlink(call)
        for new, old in self._moved.items():
            if os.path.dirname(old) == path and new in self.unsynced_names and new in self.names:
                raise Unsafe(f"{path} is removed before the new name of {old} is synced")
        self.unsynced_names.pop(path, None)
        return self.names.pop(path)


class RecordedRound(Round):
    def _contents(self, root, place):
        """As the destination names them, were `root` at that place in its pool."""
        there = self.rig.destination.inbox / "pool" / place
        return {os.path.normpath(there / os.path.relpath(path, root)): data
                for path, data in contents(root).items()}

    def _ping(self):
        said = self.rig.destination.run("debug", "call", "transfer", "ping", code=None)
        return not said.code and said.json

    def _finish(self):
        rig, node, pool = self.rig, self.rig.destination, self.copies[0].top
        before, record = self._contents(pool, ""), node.new_file(".calls")
        node.run("down")
        node.up("--without", "transfer")
        # LeakSanitizer cannot stop a process that is already traced.
        env = {**node.env, "ASAN_OPTIONS": node.env["ASAN_OPTIONS"] + ":detect_leaks=0"}
        tracer = Running(node, [*recording(record, RECORDED), BUILD / "bin" / "fourwire-transfer"],
                         env=env)
        pid = wait_for(self._ping, "transfer to start", PATIENCE_S, every=0.1)["pid"]
        rig.source.wait_route(node, "thunderbolt")  # the plain wire, on which answers can be read
        outcome = self._run()
        assert outcome.code == 0, outcome.text
        wait_idle(node)
        os.kill(pid, signal.SIGTERM)
        tracer.wait(None)
        node.run("down")
        node.up()
        rig.unsettled.add("destination")
        disk = (MirroredDisk if self.plan.mode == "mirror" else Disk)(
            before, self._contents(self.tree, self.tree.name), node.home / "state" / "journal")
        disk.replay(read_calls(record))
        disk.assert_matches(self._contents(pool, ""))
        self._judge(outcome)
        self.counts.update({("drawn", EVERY_CUT): 1, ("struck", EVERY_CUT): 1})
