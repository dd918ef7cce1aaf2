"""Two paired nodes on a plain and an encrypted wire, with disks that can be made to fail."""

import os
import re
import shutil
import signal
from collections import Counter
from pathlib import Path

from faults import SWITCHES
from netlab import Lab, wait_for

PATIENCE_S = 180
SHIM = Path(__file__).parents[1] / "integration" / "shim.c"
IN_MEMORY = Path("/dev/shm")
LOG_LINES_SHOWN = 30
SERVICE_ENDED = re.compile(r"supervisor warn: (\w+): (.*); (?:restarting it|that is \d+ times)")


def scratch_parent():
    """Syncs cost nothing there. What they are for is the matter of test_power_loss.py."""
    return IN_MEMORY if os.access(IN_MEMORY, os.W_OK) else None


class Rig:
    """Files go from the source's `share` to the destination's `disk`, whichever has the command."""

    def __init__(self, env):
        """env("source") and env("destination") are added to the nodes' environments."""
        self.lab = Lab(scratch_parent())
        try:
            self._build(env)
        except BaseException:
            self.lab.close()
            raise

    def _build(self, env):
        desk, nas = self.lab.host("desk"), self.lab.host("nas")
        self.wires = {kind: self.lab.wire(desk, nas, kind) for kind in ("thunderbolt", "ethernet")}
        self.source, self.destination = self.lab.node(desk), self.lab.node(nas)
        self.nodes = {"source": self.source, "destination": self.destination}
        self.share = self.source.files
        self.source.configure(f"[shares]\nshare = {self.share}")
        self.disk = nas.tmpfs(self.destination.inbox, "16m")
        self.journals = nas.tmpfs(self.destination.home / "state" / "journal", "1m")
        for (where, node), disk in zip(self.nodes.items(), (self.share, self.destination.inbox)):
            node.env.update({f"SHIM_{name}": str(self.switch(where, name))
                             for name in (*SWITCHES, "ROT")}, SHIM_DISK=str(disk), **env(where))
        self.source.pair(self.destination)
        self.job = None
        self.pids = {}
        self._kills = Counter()
        for node in self.nodes.values():
            node.up()

    def switch(self, where, name):
        """The file whose presence turns on one of the shim's faults."""
        return self.nodes[where].home / "state" / f"switch-{name}"

    def wires_at(self, where):
        return list(self.wires.values()) if where == "both" else [self.wires[where]]

    def carried(self):
        return sum(wire.bytes() for wire in self.wires.values())

    def kill(self, where, service):
        self._kills[where, service] += 1
        os.kill(self.pids[where][service], signal.SIGKILL)

    def settle(self, caller):
        """Waits until every service is ready and `caller` has a route, and learns the `pids`."""
        def ready(node):
            services = node.services()
            return all(each["state"] == "ready" for each in services.values()) and services

        for where, node in self.nodes.items():
            services = wait_for(lambda: ready(node), f"the {where} to be ready", PATIENCE_S, 0.05)
            self.pids[where] = {name: each["pid"] for name, each in services.items()}
        [other] = set(self.nodes.values()) - {caller}
        wait_for(lambda: caller.route(other)["kind"], "a route", PATIENCE_S, 0.05)

    def crashes(self):
        """Each end of a service that was not asked for, and each sanitizer report."""
        found = []
        for where, node in self.nodes.items():
            excuses = self._kills.copy()
            log = "".join(path.read_text(errors="replace") for path in node.log_files())
            for service, cause in SERVICE_ENDED.findall(log):
                excuses[where, service] -= 1
                if excuses[where, service] < 0 or "Killed" not in cause:
                    found.append(f"{service} of the {where} ended by itself: {cause}")
            found += node.sanitizer_reports()
        return found

    def clear(self):
        """Readies it for another round. The supervisor's back-off would carry a kill into that."""
        for where in {where for where, _ in self._kills}:
            self.nodes[where].run("down")
            assert not self.crashes(), self.crashes()
            for path in self.nodes[where].log_files():
                path.unlink()
            self.nodes[where].up()
        self._kills.clear()
        for folder in (self.share, self.disk):
            for tree in folder.iterdir():
                shutil.rmtree(tree)

    def logs(self):
        return "\n".join(f"--- {where}: {path.name}\n" + "\n".join(
            path.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:])
            for where, node in self.nodes.items() for path in node.log_files())

    def stop(self):
        """A sanitizer looks for leaks as each service exits."""
        for node in self.nodes.values():
            node.run("down")
        assert not self.crashes(), self.crashes()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.lab.close()
