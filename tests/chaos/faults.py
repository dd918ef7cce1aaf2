"""What can go wrong. A new fault is one row of FAULTS.

Each is a generator: it strikes, yields for as long as it holds, and then mends what it broke. It
returns False if it found nothing to strike. The job waits at the gate until the first yield.
"""

import errno
import json
import os
import random
import signal
import threading
import time
from collections import namedtuple
from contextlib import suppress

from netlab import stop_processes, wait_for
from netlab.node import SERVICES
from trees import KiB, temporaries

# `places` is a key of plan._places. `steps` are those at which it may strike.
Kind = namedtuple("Kind", "act acts_on places weight steps",
                  defaults=[("read", "change", "change")])
NODES = ("source", "destination")
EARLY, LATE = ("read",), ("change",)
JOURNALED_S = 0.3  # a partial file is journaled every 0.25 s
SWITCHES = ("STALL", "QUOTA", "BAD_SYNC", "BAD_WRITE", "BAD_READ", "BAD_RENAME", "ROT")


def kill(service):
    def act(rig, fault):
        rig.kill(fault.where, service)
        yield
    return act


def _thaw(pids):
    for pid in pids:
        with suppress(ProcessLookupError):  # the supervisor took it for hung
            os.kill(pid, signal.SIGCONT)


def freeze(*services):
    def act(rig, fault):
        pids = [rig.pids[fault.where][service] for service in services]
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        # On a timer, as the round may meanwhile wait for an answer from the frozen node.
        timer = threading.Timer(fault.hold_s, _thaw, [pids])
        timer.start()
        yield
        timer.join()
    return act


def _spoil(path, offset, data):
    """As a disk does it: the times stay."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data[:max(before.st_size - offset, 0)])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def _lose_unsynced(rig, where, draw):
    """Each write that no sync has covered is kept, lost, or lost in part."""
    for path, ranges in rig.gate.unsynced(rig.volumes[where]).items():
        for offset, size in ranges:
            kept = draw.choice((0, 0, size, draw.randrange(size)))
            _spoil(path, offset + kept, bytes(size - kept))


def _damage_partials(rig, where, draw):
    partials = [path for path in temporaries(rig.volumes[where]) if not path.is_symlink() and
                path.stat().st_nlink == 1 and path.stat().st_size]
    journals = [path for path in rig.journals.rglob("*") if where == "destination" and
                path.is_file() and path.stat().st_size and draw.random() < 0.3]
    for path in partials + journals:
        how, offset = draw.randrange(6), draw.randrange(path.stat().st_size)
        if how == 0:
            path.unlink()
        elif how == 1:
            os.truncate(path, draw.choice((offset, offset + 1024 * KiB * (path in partials))))
        else:
            _spoil(path, offset, draw.randbytes(draw.choice((8, 4 * KiB))))
    return bool(partials)


def damage_partials(rig, fault):
    """Between one run of transfer and the next."""
    time.sleep(JOURNALED_S)
    stop_processes(rig.pids[fault.where]["transfer"])
    try:
        struck = _damage_partials(rig, fault.where, random.Random(fault.draw))
    except OSError as error:
        if error.errno != errno.ENOSPC:  # another fault may have filled the disk
            raise
        struck = False
    rig.kill(fault.where, "transfer")
    yield
    return struck


def crash(rig, fault):
    rig.crash(fault.where)
    yield
    rig.nodes[fault.where].up()


def cut_power(rig, fault):
    time.sleep(JOURNALED_S * (fault.draw % 2))
    rig.crash(fault.where)
    _lose_unsynced(rig, fault.where, random.Random(fault.draw))
    yield
    rig.nodes[fault.where].up()


def stop_node(rig, fault):
    with rig.gate.slowed():
        rig.nodes[fault.where].run("down")
    yield
    rig.nodes[fault.where].up()


def pause(rig, _):
    node, job = rig.job.node, rig.job.id()
    paused = job and node.run("pause", job, code=None).code == 0
    yield

    def is_heard():
        """Another fault may have stopped the node, and the job may have ended first."""
        node.run("up", "--detach", code=None)
        return node.run("resume", job, code=None).code != 3

    if paused and node.run("resume", job, code=None).code == 3:
        wait_for(is_heard, "the node to take `resume`", timeout=60)
    return bool(paused)


def pull_card(rig, _):
    away = rig.job.tree.rename(rig.job.tree.with_name("pulled"))
    yield
    away.rename(rig.job.tree)


def add_to_card(rig, fault):
    (rig.job.tree / f"late-{fault.draw}").write_text("a camera is still writing")
    yield


def on_router(change):
    def act(rig, fault):
        change(rig.routers[fault.where])
        yield
    return act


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
        clutter = (rig.volumes[fault.where] if volume == "disk" else rig.journals) / ".clutter"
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
        clutter.unlink(missing_ok=True)  # damage to the journals may have removed it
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
    "kill transfer": Kind(kill("transfer"), "stack", "nodes", 16),
    "kill gateway": Kind(kill("gateway"), "stack", "nodes", 3),
    "kill router": Kind(kill("router"), "stack", "nodes", 1),
    "kill discovery": Kind(kill("discovery"), "stack", "nodes", 1),
    "kill the node": Kind(crash, "stack", "nodes", 1.5),
    "cut the power": Kind(cut_power, "stack", "targets", 6, LATE),
    "damage partial files": Kind(damage_partials, "stack", "targets", 6, LATE),
    "stop the node": Kind(stop_node, "stack", "nodes", 1),
    "freeze transfer": Kind(freeze("transfer"), "stack", "nodes", 2),
    "freeze the node": Kind(freeze(*SERVICES), "stack", "nodes", 2),
    "kill the command": Kind(signal_command(signal.SIGKILL), "command", "command", 5),
    "interrupt the command": Kind(signal_command(signal.SIGINT), "command", "command", 5),
    "freeze the command": Kind(signal_command(signal.SIGSTOP, signal.SIGCONT), "command",
                               "command", 1),
    "pause the job": Kind(pause, "command", "job", 3),
    "cut silently": Kind(on_wires(lambda wire: wire.cut(), lambda wire: wire.mend()),
                         "wires", "wires", 2),
    "lose packets": Kind(on_wires(lambda wire: wire.cut(20), lambda wire: wire.mend()),
                         "wires", "wires", 1, EARLY),
    "unplug": Kind(on_wires(lambda wire: wire.unplug(), lambda wire: wire.plug()),
                   "wires", "wires", 2),
    "remove the interface": Kind(on_wires(lambda wire: wire.remove(), lambda wire: wire.plug()),
                                 "wires", "wires", 1),
    "flap": Kind(on_wires(lambda wire: wire.unplug(), lambda wire: wire.plug(), 2),
                 "wires", "wires", 0.5),
    "corrupt bytes": Kind(corrupt, "bytes", "bytes", 5, EARLY),
    "forget NAT mappings": Kind(on_router(lambda router: router.forget()), "nat", "nat", 1, EARLY),
    "change the NAT's address": Kind(on_router(lambda router: router.renumber()), "nat", "nat", 1,
                                     EARLY),
    "fill the disk": Kind(fill("disk"), "disk", "targets", 10),
    "fill the journal's disk": Kind(fill("journals"), "journals", "journals", 2),
    "stall the disk": Kind(switch("STALL"), "stall", "readers", 1),
    "exceed the quota": Kind(switch("QUOTA"), "writes", "targets", 2),
    "fail writes": Kind(switch("BAD_WRITE"), "writes", "targets", 6),
    "spoil writes unnoticed": Kind(switch("ROT"), "writes", "verified", 12),
    "fail syncs": Kind(switch("BAD_SYNC"), "syncs", "targets", 8),
    "fail renames": Kind(switch("BAD_RENAME"), "renames", "targets", 7),
    "fail reads": Kind(switch("BAD_READ"), "reads", "readers", 6, EARLY),
    "pull the card": Kind(pull_card, "card", "card", 8),
    "add a file to the card": Kind(add_to_card, "card", "card", 8),
}
