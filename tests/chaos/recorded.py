"""A round whose receiver's calls are recorded, so that a power cut is tried at every one."""

import os
import signal

from netlab import wait_for
from netlab.node import BUILD, Running
from powercut import RECORDED, Disk, contents
from rig import PATIENCE_S
from round import Round
from sending import wait_idle
from syscalls import read_calls, recording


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
        disk = Disk(before, self._contents(self.tree, self.tree.name),
                    node.home / "state" / "journal")
        disk.replay(read_calls(record))
        disk.assert_matches(self._contents(pool, ""))
        self._judge(outcome)
