"""Scenarios whose copies go to a real disk, and are durable when the command ends."""

import os
from typing import Optional

from . import data
from .copies import copy_afresh, interleave, judge, print_runs
from .data import GiB, KiB, MiB, Source
from .meter import Unwritten
from .report import amount, figure, mebibytes, print_table
from .rig import Rig
from .session import Session
from .tools import Fourwire, Run, Tool

DURABLE = ["plain", "tls", "rsync-fsync"]
TENFOLD = 10
WARM_MAX = 2 * GiB


def copy_to_disk(tool: Tool, sample: bool, unwritten: Optional[Unwritten] = None) -> Run:
    """What earlier runs left for the disk to do is done first."""
    data.warm(tool.rig.memory, min(tool.source.size, WARM_MAX))
    os.sync()
    run = tool.run(sample, [unwritten] if unwritten else [])
    data.verify(tool.source, tool.copy)
    data.remove(tool.copy)
    return run


def disk(session: Session) -> None:
    """one 2 GiB file, to the disk"""
    with Rig(session.folder, session.disk) as rig:
        tools = session.make_tools(rig, session.big, DURABLE)
        peaks = {tool: Unwritten() for tool in tools.values()}
        runs = interleave(tools, session.runs,
                          lambda tool, sample: copy_to_disk(tool, sample, peaks[tool]))
    title = f"One file of {amount(session.big.size)} to disk"
    print_runs(title, runs, "Gbit/s", session.big.size * 8 / 1e9,
               {"most unwritten, MiB": {n: mebibytes(peaks[t].peak) for n, t in tools.items()}})
    for name in ("plain", "tls"):
        judge(session, title, runs, name, "rsync-fsync", 1.2)


def disk_small(session: Session) -> None:
    """50,000 small files, to the disk; rsync syncs each, and so runs only once"""
    with Rig(session.folder, session.disk) as rig:
        tools = session.make_tools(rig, session.small, DURABLE)
        slow = {name: tools.pop(name) for name in ["rsync-fsync"] if name in tools}
        runs = interleave(tools, session.runs, copy_to_disk) | interleave(slow, 1, copy_to_disk)
    title = f"{session.small.files:,} small files to disk"
    print_runs(title, runs, "files/s", session.small.files)
    for name in ("plain", "tls"):
        judge(session, title, runs, name, "rsync-fsync", 1.2)


def _print_growth(title: str, runs: dict[str, Run]) -> None:
    first = next(iter(runs.values()))
    rows = []
    for what, run in runs.items():
        assert run.memory
        cpu = sum(run.server_cpu.values())
        rows.append([what, f"{figure(run.seconds)} ({run.seconds / first.seconds:.1f}x)",
                     f"{figure(cpu)} ({cpu / sum(first.server_cpu.values()):.1f}x)",
                     *(mebibytes(run.memory.peak[end].pss) for end in ("sender", "receiver"))])
    print_table(f"{title}: Fourwire, TLS",
                ["job", "s", "services' CPU-s", "sender PSS, MiB", "receiver PSS, MiB"], rows)


def tenfold_files(session: Session) -> None:
    """50,000 small files and 500,000, once each"""
    large = data.make_tree(session.path("tenfold"), session.small.files * TENFOLD, 1, 8 * KiB)
    runs = {}
    for source in (session.small, large):
        with Rig(session.folder) as rig:
            runs[f"{source.files:,} files"] = copy_afresh(Fourwire(rig, source, ["ethernet"]), True)
    _print_growth("Ten times the files", runs)
    data.remove(large.path)


def tenfold_bytes(session: Session) -> None:
    """2 GiB and 20 GiB, from the disk to the disk, once each"""
    runs = {}
    for size in (session.scaled(2 * GiB), session.scaled(TENFOLD * 2 * GiB)):
        with Rig(session.folder, session.disk) as rig:
            tool = Fourwire(rig, _cold_file(rig, size), ["ethernet"])
            runs[amount(size)] = copy_to_disk(tool, True)
    _print_growth("Ten times the bytes", runs)


def _cold_file(rig: Rig, size: int) -> Source:
    """On the disk and not in the cache. Its bytes repeat, at a length that no chunk has."""
    path, block = rig.folder / "source", os.urandom(64 * MiB + 1)
    with path.open("wb", buffering=0) as file:
        for start in range(0, size, len(block)):
            file.write(block[:size - start])
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return Source(path, 1, size)
