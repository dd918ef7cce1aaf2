"""What more cores would meet: the work that one thread or one lock has to itself."""

import subprocess
from collections import Counter
from dataclasses import dataclass

from netlab import LabError
from netlab.node import BUILD
from netlab.util import need

from .copies import copy_afresh
from .data import Source
from .fast_wires import WIRES
from .report import figure, print_table
from .rig import Rig, service_pids
from .session import Session
from .tools import Fourwire

CORES = 16
STREAMS = 16  # the most that --streams takes
WIRE_GBIT = 100
SHOWN_SHARE = 0.02
STREAM_THREADS = ("stream", "tls stream")  # one of each for every stream


@dataclass
class End:
    """CPU seconds of one node's services."""
    total: float
    parts: dict[str, float]


def _function(offset: str, file: str) -> str:
    """The outermost, where functions were inlined."""
    lines = subprocess.run([need("addr2line"), "-fie", file, offset], capture_output=True,
                           text=True, check=True).stdout.splitlines()
    return lines[-2]


def _parts(lines: list[list[str]], total: float) -> dict[str, float]:
    threads: Counter[str] = Counter()
    locks: Counter[tuple[str, str]] = Counter()
    sites: dict[tuple[str, str], list[str]] = {}
    for pid, kind, which, ns, rest in sorted(lines, key=lambda line: -int(line[3])):
        if kind == "thread":
            threads[rest] += int(ns)
        else:
            locks[pid, which] += int(ns)
            sites.setdefault((pid, which), rest.split(maxsplit=1))
    parts = {f"the `{name}` thread": ns / 1e9 for name, ns in threads.items()
             if name not in STREAM_THREADS}
    parts["all threads that outlast the job"] = max(0, total - sum(threads.values()) / 1e9)
    for name in STREAM_THREADS:
        parts[f"each of {STREAMS} `{name}` threads"] = threads[name] / 1e9 / STREAMS
    for lock, held in reversed(locks.most_common(3)):
        parts[f"the lock taken in `{_function(*sites[lock])}`"] = held / 1e9
    return parts


def _profile(session: Session, source: Source, wire: str) -> dict[str, End]:
    with Rig(session.folder) as rig:
        log = rig.folder / "locks"
        tool = Fourwire(rig, source, [wire])
        nodes = tool.b, tool.a
        for node in nodes:
            node.down()
            node.run("up", "--detach", env={"LD_PRELOAD": str(BUILD / "bench/locks.so"),
                                            "BENCH_LOCKS": str(log)})
        tool.a.wait_route(tool.b, wire)
        tool.servers = {node.name: service_pids(node) for node in nodes}
        tool.options = ["--streams", str(STREAMS)]
        if not log.exists():
            raise LabError(f"{BUILD}/bench/locks.so was not loaded; `make bench` builds it")
        log.write_text("")
        run = copy_afresh(tool, False)
        lines = [line.split(maxsplit=4) for line in log.read_text().splitlines()]
        return {end: End(total, _parts([line for line in lines
                                        if int(line[0]) in tool.servers[end]], total))
                for end, total in run.server_cpu.items()}


def serial(session: Session) -> None:
    """the share of the work under one lock or on one thread, and the ceiling for 16 cores"""
    jobs = [(f"one file, {kind}", session.big, wire, session.big.size * 8 / 1e9, "Gbit/s")
            for kind, wire in WIRES.items()]
    jobs.append(("small files, plain", session.small, WIRES["plain"], session.small.files,
                 "files/s"))
    parts, ceilings = [], []
    for job, source, wire, work, unit in jobs:
        ends = _profile(session, source, wire)
        limits = {"the wire": source.size * 8 / 1e9 / WIRE_GBIT}
        for name, end in ends.items():
            limits[f"{name}: {CORES} cores"] = end.total / CORES
            for part, spent in sorted(end.parts.items(), key=lambda item: -item[1]):
                limits[f"{name}: {part}"] = spent
                if spent >= SHOWN_SHARE * end.total:
                    parts.append([job, name, part, f"{spent / end.total:.0%}",
                                  f"{figure(work / spent)} {unit}"])
        worst = max(limits, key=lambda name: limits[name])
        ceilings.append([job, f"{figure(work / limits[worst])} {unit}", worst])
    print_table("Work that cannot be spread over cores",
                ["job", "end", "part", "share of that end's CPU time", "its ceiling"], parts)
    print_table(f"Computed for {CORES} such cores at each end and {WIRE_GBIT} Gbit/s",
                ["job", "ceiling", "set by"], ceilings)


SCENARIOS = [serial]
