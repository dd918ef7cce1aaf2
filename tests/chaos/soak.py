"""Runs many small jobs through one pair of nodes, and fails if any service keeps something."""

import argparse
import mmap
import os
import re
import shutil
import struct
import sys
import tempfile
import time
from collections import namedtuple
from pathlib import Path

from faults import NODES
from netlab import wait_for
from netlab.machine import build_library
from netlab.node import BUILD, SERVICES
from netlab.util import PATH
from rig import PATIENCE_S, Rig
from sending import running_jobs
from trees import KiB, MiB, assert_same, make_file

HEAP = Path(__file__).with_name("heap.c")
WARM_UP = 100  # jobs: more than transfer remembers once they have ended
SETTLE_S = 60
BATCH_MAX = 20  # turns between two changes of wire

Use = namedtuple("Use", "descriptors threads mappings heap resident")
# Transfer remembers its last jobs, and a heap rises in a few steps of 16 KiB and more before it
# levels off, as queues and caches are first used.
SLACK = Use(descriptors=4, threads=0, mappings=0, heap=256 * KiB, resident=None)

# One turn: each job with its exit code. $name is a new name.
JOBS = [
    (0, "fourwire send tree nas:$name"),
    (0, "fourwire send tree nas:$name --checksum --receipt got/receipt"),
    (1, "fourwire send other/tree nas:$name"),
    (0, "fourwire send other/tree nas:$name --overwrite --bond"),
    (124, "timeout 0.05 fourwire send tree nas:$name/cancelled --limit 1K --retry 1"),
    (0, "fourwire send - nas:$name --name piped <tree/large"),
    (0, "fourwire get nas:back/$name/tree got/$name"),
    (0, "fourwire get nas:back/$name/piped -"),
    (0, "fourwire ls nas:back/$name"),
    (1, "fourwire get nas:back/missing got"),
]
# On a starved machine a probe can time out, which is exit code 3.
SCRIPT = """job() {
    while eval "$2" >/dev/null 2>got/said; code=$?; [ $code = 3 ]; do :; done
    [ $code = "$1" ] || { echo "$2 gave $code"; cat got/said; exit 1; }
}
for name; do
""" + "".join(f"    job {code} '{job}'\n" for code, job in JOBS) + "done"


class Soak:
    def __init__(self, rig, gauges):
        self.rig, self.gauges, self.jobs = rig, gauges, 0
        for version, folder in enumerate(("tree", "other/tree")):
            for name, size in {"large": 300 * KiB, "small": KiB, "deep/empty": 0}.items():
                make_file(rig.share / folder / name, size, version)
        rig.destination.configure(f"[shares]\nback = {rig.destination.inbox}")
        rig.destination.reload()

    def _batch(self, turns):
        rig, node = self.rig, self.rig.source
        (rig.share / "got").mkdir()
        node.host.run("sh", "-c", SCRIPT, "sh", *range(turns), root=False, cwd=rig.share,
                      env={**node.env, "PATH": f"{BUILD / 'bin'}:{PATH}"},
                      timeout=PATIENCE_S * turns)
        wait_for(lambda: not any(map(running_jobs, rig.nodes.values())), "the end", PATIENCE_S)
        rig.destination.run("partials", "--clear")
        for turn in map(str, range(turns)):
            assert_same(rig.share / "other/tree", rig.share / "got" / turn / "tree")
            shutil.rmtree(rig.disk / turn)
        shutil.rmtree(rig.share / "got")
        self.jobs += turns * len(JOBS)

    def run(self, jobs):
        """Half of them go in plain and half under TLS. Returns the use after each two batches."""
        rig, turns, uses = self.rig, -(-jobs // len(JOBS) // 2), []
        for batch in [min(BATCH_MAX, turns - done) for done in range(0, turns, BATCH_MAX)]:
            for change, link in ((rig.wires["thunderbolt"].unplug, "ethernet"),
                                 (rig.wires["thunderbolt"].plug, "thunderbolt")):
                change()
                wait_for(lambda: rig.source.route(rig.destination)["link"] == link,
                         f"a route over {link}", PATIENCE_S, 0.05)
                self._batch(batch)
            uses.append(self.measure())
        return uses

    def measure(self):
        return {(where, service): use_of(self.rig.nodes[where], service, heap)
                for (where, service), heap in self.gauges.items()}


def use_of(node, service, heap):
    struct.pack_into("Q", heap, 0, 1)
    pid = node.call(service, "ping")["pid"]
    wait_for(lambda: not struct.unpack_from("Q", heap)[0], "the heap's size", PATIENCE_S)
    status = dict(re.findall(r"(\w+):\s+(\d+)", Path(f"/proc/{pid}/status").read_text()))
    shared = re.findall(r"(?m)^\S+ ...s ", Path(f"/proc/{pid}/maps").read_text())
    return Use(len(os.listdir(f"/proc/{pid}/fd")), int(status["Threads"]), len(shared),
               struct.unpack("QQ", heap)[1], int(status["VmHWM"]) * KiB)


def leaks(before, after):
    return [f"{service} of the {where}: {name} went from {old} to {new}"
            for (where, service), use in before.items()
            for name, old, new, slack in zip(Use._fields, use, after[where, service], SLACK)
            if slack is not None and new > old + slack]


def gauge(folder, service):
    folder.mkdir(exist_ok=True)
    with (folder / f"fourwire-{service}").open("w+b") as file:
        file.truncate(16)
        return mmap.mmap(file.fileno(), 16)


def soak(jobs, preload="", settle_s=SETTLE_S, **env):
    """Returns how many jobs were measured, and each service's use before, halfway and after."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        gauges = {(where, service): gauge(folder / where, service)
                  for where in NODES for service in SERVICES}
        # A thread's cache of freed blocks would count as in use.
        env.update(LD_PRELOAD=f"{build_library(HEAP, folder)} {preload}",
                   GLIBC_TUNABLES="glibc.malloc.tcache_count=0")
        with Rig(lambda where: {**env, "HEAP_FOLDER": str(folder / where)}) as rig:
            soaking = Soak(rig, gauges)
            before, soaking.jobs = soaking.run(WARM_UP)[-1], 0
            uses = soaking.run(jobs)
            deadline = time.monotonic() + settle_s
            while leaks(before, after := soaking.measure()) and time.monotonic() < deadline:
                time.sleep(0.5)
            rig.stop()
    return soaking.jobs, before, uses[(len(uses) - 1) // 2], after


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", type=int)
    jobs, before, halfway, after = soak(parser.parse_args().jobs)
    print(f"{'':22} descriptors   threads   heap, KiB, by halves   peak resident, MiB")
    for (where, service), old in before.items():
        new = after[where, service]
        print(f"{where + ' ' + service:22} {old.descriptors:4} -> {new.descriptors:3} "
              f"{old.threads:3} -> {new.threads:2} {old.heap // KiB:6} -> "
              f"{halfway[where, service].heap // KiB:4} -> {new.heap // KiB:4} "
              f"{new.resident // MiB:20}")
    if troubles := leaks(before, after):
        sys.exit("soak: " + "\nsoak: ".join(troubles))
    print(f"soak: no service kept anything of {jobs} jobs")


if __name__ == "__main__":
    main()
