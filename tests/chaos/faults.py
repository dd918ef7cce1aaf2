"""What can go wrong. A new fault is one row of FAULTS.

Each is a generator: it strikes, yields for as long as it holds, and then mends what it broke. It
returns False if it found nothing to strike.
"""

import json
import os
import signal
from collections import namedtuple
from contextlib import suppress

from netlab.node import SERVICES
from trees import KiB

Kind = namedtuple("Kind", "act acts_on places weight")

NODES = ("source", "destination")
WIRES = ("thunderbolt",) * 3 + ("both",) * 2
SWITCHES = ("STALL", "QUOTA", "BAD_SYNC", "BAD_WRITE", "BAD_READ", "BAD_RENAME")


def kill(service):
    def act(rig, fault):
        rig.kill(fault.where, service)
        yield
    return act


def freeze(*services):
    def act(rig, fault):
        pids = [rig.pids[fault.where][service] for service in services]
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        yield
        for pid in pids:
            with suppress(ProcessLookupError):  # the supervisor took it for hung
                os.kill(pid, signal.SIGCONT)
    return act


def crash(rig, fault):
    rig.nodes[fault.where].crash()
    yield
    rig.nodes[fault.where].up()


def stop_node(rig, fault):
    rig.nodes[fault.where].run("down")
    yield
    rig.nodes[fault.where].up()


def signal_command(number, undo=None):
    def act(rig, _):
        rig.job.signal(number)
        yield
        if undo:
            rig.job.signal(undo)
    return act


def on_wires(spoil, mend, times=1):
    def act(rig, fault):
        wires = rig.wires_at(fault.where)
        for _ in range(times - 1):
            for wire in wires:
                spoil(wire)
                mend(wire)
        for wire in wires:
            spoil(wire)
        yield
        for wire in wires:
            mend(wire)
    return act


def corrupt(rig, fault):
    """Overwrites a byte behind the TCP header. On a veth, no checksum gives it away."""
    host = rig.nodes[fault.where].host
    every, byte = 2 + fault.draw % 5, 60 + fault.draw // 5 % 100
    host.nft(f"""table inet corrupt {{
        chain arriving {{
            type filter hook prerouting priority -300
            meta l4proto tcp numgen inc mod {every} 0 @th,{8 * byte},8 set 0x5a counter
        }}
    }}""")
    yield
    listed = json.loads(host.run("nft", "-j", "list table inet corrupt").stdout)["nftables"]
    host.nft("delete table inet corrupt")
    return listed[-1]["rule"]["expr"][-1]["counter"]["packets"] > 0


def fill(volume):
    def act(rig, fault):
        clutter = getattr(rig, volume) / ".clutter"
        spare = fault.draw % 3 * 64 * KiB if volume == "disk" else 0
        with clutter.open("wb") as file:
            while True:
                room = os.statvfs(clutter)
                with suppress(OSError):  # the job took some of the room meanwhile
                    os.posix_fallocate(file.fileno(), 0,
                                       max(room.f_bavail * room.f_frsize - spare, 1))
                    break
                if not room.f_bavail:
                    break
        yield
        clutter.unlink()
    return act


def switch(name):
    def act(rig, fault):
        file = rig.switch(fault.where, name)
        file.touch()
        yield
        struck = file.stat().st_size > 0
        file.unlink()
        return struck
    return act


FAULTS = {
    "kill transfer": Kind(kill("transfer"), "stack", NODES, 6),
    "kill gateway": Kind(kill("gateway"), "stack", NODES, 2),
    "kill router": Kind(kill("router"), "stack", NODES, 1),
    "kill discovery": Kind(kill("discovery"), "stack", NODES, 1),
    "kill the node": Kind(crash, "stack", NODES, 4),
    "stop the node": Kind(stop_node, "stack", NODES, 1),
    "freeze transfer": Kind(freeze("transfer"), "stack", NODES, 2),
    "freeze the node": Kind(freeze(*SERVICES), "stack", NODES, 2),
    "kill the command": Kind(signal_command(signal.SIGKILL), "command", ("command",), 2),
    "interrupt the command": Kind(signal_command(signal.SIGINT), "command", ("command",), 2),
    "freeze the command": Kind(signal_command(signal.SIGSTOP, signal.SIGCONT), "command",
                               ("command",), 1),
    "cut silently": Kind(on_wires(lambda wire: wire.cut(), lambda wire: wire.mend()),
                         "wires", WIRES, 3),
    "lose packets": Kind(on_wires(lambda wire: wire.cut(20), lambda wire: wire.mend()),
                         "wires", WIRES, 1),
    "unplug": Kind(on_wires(lambda wire: wire.unplug(), lambda wire: wire.plug()),
                   "wires", WIRES, 3),
    "remove the interface": Kind(on_wires(lambda wire: wire.remove(), lambda wire: wire.plug()),
                                 "wires", WIRES, 2),
    "flap": Kind(on_wires(lambda wire: wire.unplug(), lambda wire: wire.plug(), 3),
                 "wires", WIRES, 2),
    "corrupt bytes": Kind(corrupt, "bytes", ("destination",) * 3 + ("source",), 6),
    "fill the disk": Kind(fill("disk"), "disk", ("destination",), 4),
    "fill the journal's disk": Kind(fill("journals"), "journals", ("destination",), 1),
    "stall the disk": Kind(switch("STALL"), "stall", NODES, 1),
    "exceed the quota": Kind(switch("QUOTA"), "writes", ("destination",), 1),
    "fail writes": Kind(switch("BAD_WRITE"), "writes", ("destination",), 3),
    "fail syncs": Kind(switch("BAD_SYNC"), "syncs", ("destination",), 4),
    "fail renames": Kind(switch("BAD_RENAME"), "renames", ("destination",), 2),
    "fail reads": Kind(switch("BAD_READ"), "reads", NODES, 3),
}
