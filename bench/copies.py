"""Scenarios that copy to an empty destination."""

from statistics import median
from typing import Callable, Mapping, Optional, Sequence

from . import data
from .data import GiB, MiB, Source
from .meter import FirstFile
from .report import amount, figure, mebibytes, print_table
from .rig import Rig
from .session import Session
from .tools import TOOLS, Run, Tool

COPIERS = ("plain", "tls", "rclone-http", "rclone-https", "rsync", "rsync-ssh", "scp", "tar")
WIRE_GBIT = (10, 28)

Runs = dict[str, list[Run]]


def copy_afresh(tool: Tool, sample: bool, watchers: Sequence[Callable[[], None]] = ()) -> Run:
    if tool.makes_copy:
        data.warm(tool.rig.folder, tool.source.size)
    run = tool.run(sample, watchers)
    if tool.makes_copy:
        data.verify(tool.source, tool.copy)
        data.recycle(tool.copy, tool.rig.folder)
    return run


def interleave(tools: Mapping[str, Tool], rounds: int,
               once: Callable[[Tool, bool], Run] = copy_afresh) -> Runs:
    """Each round starts one tool further on. Only the first has its memory sampled."""
    names = list(tools)
    runs: Runs = {name: [] for name in names}
    for number in range(rounds):
        for place in range(len(names)):
            name = names[(number + place) % len(names)]
            runs[name].append(once(tools[name], number == 0))
    return runs


def seconds(runs: Sequence[Run]) -> float:
    return median(run.seconds for run in runs)


def print_runs(title: str, runs: Runs, unit: str, work: float,
               columns: Optional[Mapping[str, Mapping[str, str]]] = None) -> None:
    """The rate is `work` a second. `columns` has further ones, by heading and then by tool."""
    columns = columns or {}
    rows = []
    for name, its in runs.items():
        times = [run.seconds for run in its]
        assert its[0].memory
        rows.append([TOOLS[name][0], figure(work / seconds(its)), figure(seconds(its)),
                     f"{figure(min(times))} to {figure(max(times))}", str(len(its)),
                     f"{median(run.cpu for run in its):.2f}", mebibytes(its[0].memory.total),
                     *(column[name] for column in columns.values())])
    print_table(title, ["tool", unit, "s", "range, s", "runs", "CPU-s", "peak PSS, MiB", *columns],
                rows)


def print_cost(runs: Runs, size: int) -> None:
    """The CPU time of each node's services, and from it the cores that a fast wire would need."""
    rows = []
    for name in ("plain", "tls"):
        for end in ("sender", "receiver") if name in runs else ():
            cost = median(run.server_cpu[end] for run in runs[name]) / (size / GiB)
            rows.append([TOOLS[name][0], end, figure(cost),
                         *(f"{cost * gbit * 1e9 / 8 / GiB:.1f}" for gbit in WIRE_GBIT)])
    print_table("CPU at each end", ["tool", "end", "CPU-s a GiB",
                                    *(f"cores at {gbit} Gbit/s" for gbit in WIRE_GBIT)], rows)


def judge(session: Session, what: str, runs: Runs, ours: str, rival: str, least: float) -> None:
    """Our speed over the rival's, if both ran."""
    if ours in runs and rival in runs:
        wire = TOOLS[ours][0].removeprefix("Fourwire, ")
        session.at_least(f"{what}, {wire}, against {TOOLS[rival][0]}",
                         seconds(runs[rival]) / seconds(runs[ours]), least)


def race(session: Session, source: Source, usual: Sequence[str]) -> Runs:
    with Rig(session.folder) as rig:
        return interleave(session.make_tools(rig, source, usual, COPIERS), session.runs)


def big(session: Session) -> None:
    """one 2 GiB file, sent and fetched, beside a bare loop and rclone"""
    runs = race(session, session.big, ["iperf3", "bare", "plain", "tls", "plain-get", "tls-get",
                                       "rclone-http", "rclone-https"])
    title = f"One file of {amount(session.big.size)}"
    print_runs(title, runs, "Gbit/s", session.big.size * 8 / 1e9)
    print_cost(runs, session.big.size)
    for way in ("", "-get"):
        judge(session, title, runs, f"plain{way}", "rclone-http", 2)
        judge(session, title, runs, f"tls{way}", "rclone-https", 1.7)
    judge(session, title, runs, "plain", "bare", 0.95)


def medium(session: Session) -> None:
    """1,000 files of 1 MiB"""
    source = data.make_tree(session.path("medium"), session.scaled(1000), MiB, MiB)
    runs = race(session, source, ["plain", "tls", "rclone-http", "rsync", "rsync-ssh"])
    print_runs(f"{source.files:,} files of 1 MiB", runs, "Gbit/s", source.size * 8 / 1e9)
    data.remove(source.path)


def small(session: Session) -> None:
    """50,000 files of up to 8 KiB, beside tar through nc"""
    runs = race(session, session.small, ["plain", "tls", "rsync-ssh", "tar"])
    title = f"{session.small.files:,} files of up to 8 KiB"
    print_runs(title, runs, "files/s", session.small.files)
    judge(session, title, runs, "plain", "tar", 1.7)
    judge(session, title, runs, "tls", "rsync-ssh", 2)


def million(session: Session) -> None:
    """a million empty files in one folder, once"""
    source = data.make_empty_files(session.path("million"), session.scaled(1_000_000))
    title = f"{source.files:,} empty files in one folder"
    rows, processes = [], []
    with Rig(session.folder) as rig:
        for name, tool in session.make_tools(rig, source, ["tls", "rsync"], COPIERS).items():
            first = FirstFile(tool.copy)
            run = copy_afresh(tool, True, [first])
            assert run.memory
            largest = max(run.memory.processes.values())
            rows.append([TOOLS[name][0], figure(run.seconds), figure(first.seconds or run.seconds),
                         f"{run.cpu:.2f}", mebibytes(largest)])
            if name in ("plain", "tls"):
                session.under(f"{title}: largest process of {TOOLS[name][0]}", largest / MiB, 128,
                              "MiB")
                processes += [[TOOLS[name][0], group, program, mebibytes(peak)]
                              for (group, program), peak in run.memory.processes.items()
                              if program.startswith("fourwire")]
    print_table(title, ["tool", "s", "first file, s", "CPU-s", "largest peak RSS, MiB"], rows)
    print_table(f"{title}: each process", ["tool", "part", "program", "peak RSS, MiB"], processes)
    data.remove(source.path)


SCENARIOS = [big, medium, small, million]
