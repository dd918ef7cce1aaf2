"""Scenarios whose copies go to a real disk, and are durable when the command ends."""

import os
from typing import Optional

from . import data
from .copies import interleave, judge, print_runs, seconds
from .data import GiB, KiB, MiB, Source
from .meter import Unwritten
from .rig import Rig
from .session import Session, amount, figure, mebibytes, print_table
from .tools import TOOLS, Fourwire, Run, Tool

DURABLE = ["plain", "tls", "rsync-fsync"]
TENFOLD = 10


def copy_to_disk(tool: Tool, sample: bool, unwritten: Optional[Unwritten] = None,
                 warm: int = 2 * GiB) -> Run:
    """What earlier runs left for the disk to do is done first."""
    data.warm(tool.rig.memory, min(tool.source.size, warm))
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


def _print_growth(title: str, name: str, measured: list[tuple[str, float, list[Run]]]) -> None:
    """Each has a title, its amount of work, and its runs."""
    _, unit, first = measured[0]
    rows = []
    for what, work, runs in measured:
        assert runs[0].memory
        rows.append([what, figure(seconds(runs)),
                     f"{seconds(runs) / work / (seconds(first) / unit):.2f}",
                     *(mebibytes(runs[0].memory.peak[end].pss) for end in ("sender", "receiver"))])
    print_table(f"{title}: {TOOLS[name][0]}",
                ["job", "s", "time for each part", "sender PSS, MiB", "receiver PSS, MiB"], rows)


def tenfold_files(session: Session) -> None:
    """50,000 small files and 500,000, once each"""
    large = data.make_tree(session.path("tenfold"), session.small.files * TENFOLD, 1, 8 * KiB)
    measured = []
    for source in (session.small, large):
        with Rig(session.folder) as rig:
            runs = interleave({"tls": Fourwire(rig, source, ["ethernet"])}, 1)
            measured.append((f"{source.files:,} files", float(source.files), runs["tls"]))
    _print_growth("Ten times the files", "tls", measured)
    data.remove(large.path.parent)


def tenfold_bytes(session: Session) -> None:
    """2 GiB and 20 GiB, from the disk to the disk, once each"""
    measured = []
    for size in (session.scaled(2 * GiB), session.scaled(TENFOLD * 2 * GiB)):
        with Rig(session.folder, session.disk) as rig:
            source = _cold_file(rig, size)
            run = copy_to_disk(Fourwire(rig, source, ["ethernet"]), True)
            measured.append((amount(size), float(size), [run]))
    _print_growth("Ten times the bytes", "tls", measured)


def _cold_file(rig: Rig, size: int) -> Source:
    """On the disk and not in the cache. Its bytes repeat, at a length that no chunk has."""
    path, block = rig.folder / "source", os.urandom(64 * MiB + 1)
    with path.open("wb", buffering=0) as file:
        for start in range(0, size, len(block)):
            file.write(block[:size - start])
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return Source(path, 1, size)
