"""Paired nodes with disks that can be made to fail: on two wires, or behind two NATs."""

import os
import re
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

import gate
from faults import SWITCHES
from netlab import Lab, wait_for
from netlab.machine import build_library
from netlab.mesh import Mesh
from netlab.nat import Internet

PATIENCE_S = 180
SHIM = Path(__file__).parents[1] / "integration" / "shim.c"
IN_MEMORY = Path("/dev/shm")
LOG_LINES_SHOWN = 30
KILLS_A_START = 6  # the supervisor waits twice as long after each quick one
CALM_S = 11  # a service that has lived so long is started again at once
SERVICE_ENDED = re.compile(r"supervisor warn: (\w+): (.*); (?:restarting it|that is \d+ times)")


def scratch_parent():
    """Syncs cost nothing there."""
    return IN_MEMORY if os.access(IN_MEMORY, os.W_OK) else None


def build_preloads(folder):
    """The value of LD_PRELOAD for a rig that plays rounds."""
    return " ".join(str(build_library(source, folder)) for source in (gate.SOURCE, SHIM))


class Rig:
    """Files go from the source's `share` to the destination's `disk`, or to the source's `drive`.

    The disk is the inbox, and holds the writable share "pool".
    """

    def __init__(self, env):
        """env("source") and the like are added to the nodes' environments."""
        self.lab, self._env = Lab(scratch_parent()), env
        self.job, self.pids, self.unsettled = None, {}, set()
        self._kills, self._quick_kills = Counter(), Counter()
        self._killed_at = Counter()
        try:
            self.gate = gate.Gate(self.lab.folder)
            self._connect()
            self._build()
        except BaseException:
            self.lab.close()
            raise

    def _connect(self):
        desk, nas = self.lab.host("desk"), self.lab.host("nas")
        self.wires = {kind: self.lab.wire(desk, nas, kind) for kind in ("thunderbolt", "ethernet")}
        self.nodes = {"source": self.lab.node(desk), "destination": self.lab.node(nas)}
        self.nodes["source"].pair(self.nodes["destination"])

    def _build(self):
        source, destination = self.source, self.destination = [
            self.nodes[where] for where in ("source", "destination")]
        self.share, self.drive = source.files, source.files / "drive"
        destination.inbox = destination.files / "disk"
        self.disk = destination.host.tmpfs(destination.inbox, "16m")
        self.volumes = {"source": source.host.tmpfs(self.drive, "16m"), "destination": self.disk}
        self.journals = destination.host.tmpfs(destination.home / "state" / "journal", "1m")
        (self.disk / "pool").mkdir()
        source.configure(f"[shares]\nshare = {self.share}")
        destination.configure(f"[node]\ninbox = {destination.inbox}\n"
                              f"[share pool]\npath = {destination.inbox}/pool\nwritable = yes")
        for where in self.nodes:
            self._start(where)

    def _start(self, where):
        node = self.nodes[where]
        node.env.update({f"SHIM_{name}": str(self.switch(where, name)) for name in SWITCHES},
                        SHIM_DISK=str(node.files), **self.gate.env, **self._env(where))
        node.up()
        self.unsettled.add(where)

    def relay(self):
        """A third node, which the first round that needs it makes."""
        if "relay" not in self.nodes:
            hub = self.lab.host("hub")
            self._relay_wires = {"ethernet": self.lab.wire(hub, self.source.host, "ethernet"),
                                 "thunderbolt": self.lab.wire(hub, self.destination.host,
                                                              "thunderbolt")}
            self.nodes["relay"] = self.lab.node(hub)
            for node in (self.source, self.destination):
                node.pair(self.nodes["relay"])
            self._start("relay")
        return self.nodes["relay"]

    def switch(self, where, name):
        """The file whose presence turns on one of the shim's faults."""
        return self.nodes[where].home / "state" / f"switch-{name}"

    def wires_at(self, where):
        wires = self._relay_wires if self.job.node is self.nodes.get("relay") else self.wires
        return list(wires.values()) if where == "both" else [wires[where]]

    def kill(self, where, service):
        self._kills[where, service] += 1
        if time.monotonic() - self._killed_at[where, service] > CALM_S:
            self._quick_kills[where, service] = 0
        self._killed_at[where, service] = time.monotonic()
        self._quick_kills[where, service] += 1
        os.kill(self.pids[where][service], signal.SIGKILL)

    def crash(self, where):
        self.nodes[where].crash()
        for service in self.pids[where]:
            self._quick_kills[where, service] = 0

    def settle(self):
        """Waits until each service of the `unsettled` nodes is ready, and learns the `pids`."""
        def ready(node):
            services = node.services()
            return all(each["state"] == "ready" and os.path.exists(f"/proc/{each['pid']}/cwd")
                       for each in services.values()) and services

        while self.unsettled:
            where = self.unsettled.pop()
            services = wait_for(lambda: ready(self.nodes[where]), f"the {where} to be ready",
                                PATIENCE_S, 0.1)
            self.pids[where] = {name: each["pid"] for name, each in services.items()}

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
        """Readies it for another round, with the same processes where it can."""
        self.settle()
        for where in {where for (where, _), count in self._quick_kills.items()
                      if count >= KILLS_A_START}:
            self.nodes[where].run("down")
            self.nodes[where].up()
            self.unsettled.add(where)
            for service in self.pids[where]:
                self._quick_kills[where, service] = 0
        crashes = self.crashes()
        assert not crashes, crashes
        self._kills.clear()
        for node in self.nodes.values():
            for path in node.log_files():
                os.truncate(path, 0)
            for path in node.new_file("").parent.iterdir():
                path.unlink()
        for folder in (self.share, self.disk / "pool", *self.volumes.values()):
            for tree in folder.iterdir():
                if tree.name not in ("drive", "pool"):
                    # The end that lost its peer may still be tidying up.
                    shutil.rmtree(tree, ignore_errors=True)
        self.gate.forget_writes()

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
        self.gate.close()


class NatRig(Rig):
    """The two meet only over the mesh, with the help of a public node."""

    RENUMBERINGS = 4  # a router's /29 has no more addresses

    def _connect(self):
        mesh = Mesh(self.lab)
        internet = Internet(mesh)
        self.nodes, self.routers = {}, {}
        for where, name in (("source", "desk"), ("destination", "nas")):
            self.nodes[where], self.routers[where] = internet.site(name, "keeps")
        self.nodes["introducer"] = internet.public("hub")
        mesh.pair(*self.nodes.values())

    def is_spent(self):
        """A round may renumber a router once in each of two runs."""
        return any(int(router.address.rpartition(".")[2]) % 8 > self.RENUMBERINGS
                   for router in self.routers.values())
