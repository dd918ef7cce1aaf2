"""Scenarios on wires that are shaped, long or failing."""

import time
from statistics import median
from typing import Callable, Optional

from netlab import LabError, Wire

from . import data
from .copies import copy_afresh, interleave, judge, print_runs, seconds
from .data import GiB, KiB, MiB, Source
from .report import amount, figure, print_table
from .rig import Rig
from .session import Session
from .tools import Fourwire, Iperf, Run, Tool

BOTH = ["thunderbolt", "ethernet"]
FAILOVER_MBIT = 1000
FAILOVER_BYTES = 128 * MiB
FLOWING_BYTES = 256 * 1024  # far more than probes and handshakes
# Each with the longest gap that is allowed, in seconds.
FAULTS: list[tuple[str, Callable[[Wire], None], float]] = [
    ("a link event", Wire.remove, 0.5), ("a silent cut", Wire.cut, 3)]
BOND_MBIT = {"thunderbolt": 1500, "ethernet": 700}
SHAPED_MBIT = 2500
FAR_RTT_MS = 80


class Failure:
    """Breaks the cable a quarter of the way in, and notes when Ethernet carries the file."""

    def __init__(self, rig: Rig, fault: Callable[[Wire], None]) -> None:
        self._cable, self._spare = (rig.wires[kind] for kind in BOTH)
        self._fault = fault
        self._broken: Optional[float] = None
        self._spare_bytes = 0
        self.gap: Optional[float] = None

    def __call__(self) -> None:
        if self._broken is None:
            if self._cable.bytes() > FAILOVER_BYTES // 4:
                self._spare_bytes = self._spare.bytes()
                self._broken = time.monotonic()
                self._fault(self._cable)
        elif self.gap is None and self._spare.bytes() > self._spare_bytes + FLOWING_BYTES:
            self.gap = time.monotonic() - self._broken


def _gap(session: Session, source: Source, fault: Callable[[Wire], None]) -> float:
    """On a new rig each time, so that no node remembers the last failure."""
    with Rig(session.folder) as rig:
        for wire in rig.wires.values():
            wire.shape(FAILOVER_MBIT)
        tool, failure = Fourwire(rig, source, BOTH), Failure(rig, fault)
        tool.run(watchers=[failure])
        data.verify(source, tool.copy)
    if failure.gap is None:
        raise LabError("the job ended without moving to Ethernet")
    return failure.gap


def failover(session: Session) -> None:
    """the gap when the cable is pulled, or silently cut, during a job"""
    source = data.make_file(session.path("failover"), FAILOVER_BYTES)
    rows = []
    for what, fault, most in FAULTS:
        gaps = [_gap(session, source, fault) for _ in range(session.runs)]
        rows.append([what, figure(median(gaps)), figure(max(gaps)), str(len(gaps))])
        session.under(f"Failover after {what}", median(gaps), most, "s")
    print_table("Failover from the cable to Ethernet", ["after", "gap, s", "longest, s", "runs"],
                rows)
    data.remove(source.path)


def bond(session: Session) -> None:
    """--bond on wires of 1,500 and 700 Mbit/s"""
    source = data.make_file(session.path("bond"), session.scaled(GiB))
    with Rig(session.folder) as rig:
        tools: dict[str, Tool] = {}
        for kind, mbit in BOND_MBIT.items():
            rig.wires[kind].shape(mbit)
            # Half of this wire's share of the file is plenty for a steady rate.
            part = Source(source.path, 1, source.size * mbit // sum(BOND_MBIT.values()) // 2)
            tools[f"iperf3 on {mbit:,} Mbit/s"] = Iperf(rig, part, kind)
        ours = "Fourwire, `--bond`"
        tools[ours] = Fourwire(rig, source, BOTH)
        tools[ours].options = ["--bond"]
        runs = interleave(tools, session.runs)
    rates = {name: tool.source.size * 8 / 1e6 / seconds(runs[name]) for name, tool in tools.items()}
    print_table(f"One file of {amount(source.size)} over two wires", ["tool", "Mbit/s", "runs"],
                [[name, figure(rate), str(len(runs[name]))] for name, rate in rates.items()])
    bonded = rates.pop(ours)
    session.at_least("`--bond` against the sum of iperf3's rates", bonded / sum(rates.values()),
                     0.9)
    data.remove(source.path)


def shaped(session: Session) -> None:
    """one 2 GiB file on a wire of 2,500 Mbit/s"""
    with Rig(session.folder) as rig:
        rig.wires["ethernet"].shape(SHAPED_MBIT)
        runs = interleave(session.make_tools(rig, session.big, ["iperf3", "tls"]), session.runs)
    title = f"One file of {amount(session.big.size)} at {SHAPED_MBIT / 1000:g} Gbit/s"
    print_runs(title, runs, "Gbit/s", session.big.size * 8 / 1e9)
    judge(session, title, runs, "tls", "iperf3", 0.97)


def far(session: Session) -> None:
    """10,000 small files, and one file of their size, across a round trip of 80 ms"""
    tree = data.make_tree(session.path("far-tree"), session.scaled(10_000), 1, 8 * KiB)
    many, one = f"{tree.files:,} files", f"one file of {amount(tree.size)}"
    sources = {many: tree, one: data.make_file(session.path("far-file"), tree.size)}
    runs: dict[str, list[Run]] = {name: [] for name in sources}
    with Rig(session.folder, rtt_ms=FAR_RTT_MS) as rig:
        tool = Fourwire(rig, tree, ["ethernet"])
        copy_afresh(tool, False)  # fetches the ticket, which only a first job has to
        for _ in range(session.runs):
            for name, tool.source in sources.items():
                runs[name].append(copy_afresh(tool, False))
    title = f"A round trip of {FAR_RTT_MS} ms"
    print_table(f"{title}: Fourwire, TLS", ["job", "s", "slowest, s", "runs"],
                [[name, figure(seconds(its)), figure(max(run.seconds for run in its)),
                  str(len(its))] for name, its in runs.items()])
    session.under(f"{title}: time of {many} over that of one",
                  seconds(runs[many]) / seconds(runs[one]), 1.2, "times")


SCENARIOS = [shaped, far, failover, bond]
