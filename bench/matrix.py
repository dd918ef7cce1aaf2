"""The matrix: each work on each wire, beside every other tool that can do it."""

import math
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Optional

from netlab import LabError
from netlab.delay import LongWire

from . import data
from .copies import seconds
from .meter import CutOff
from .report import figure, print_table
from .rig import Rig
from .session import Session
from .syncthing import Syncthing
from .tools import TOOLS, Fourwire, Run, Tool
from .works import WORKS, Work, Works

# Fourwire is level with a tool that is no more than this much faster.
LEVEL = 1.03
# A short run is never cut off, so that a hiccup does not decide it.
CUT_OFF_LEAST_SECONDS = 0.5
SLOW_MBIT = 100
QUIET_BYTES = 8192
OURS = ("plain", "tls")
ENCRYPTED = ("rclone-https", "scp", "syncthing")
# Only these can tell that a tree is unchanged when they are asked to copy it.
COMPARERS = ("rsync", "rsync-z", "rclone-webdav")
COPIERS = ("rsync", "rsync-z", "rclone-http", "scp", "syncthing")


@dataclass
class Line:
    title: str
    mbit: int = 0
    rtt_ms: int = 0
    loss_percent: float = 0

    @property
    def controls(self) -> list[str]:
        """What Fourwire would choose for itself, so that every tool has the same."""
        return ["bbr"] if self.rtt_ms else ["cubic", "reno"]


# By the name that --wires takes.
LINES = {"unshaped": Line("Unshaped"), "gigabit": Line("1 Gbit/s", 1000),
         "broadband": Line("100 Mbit/s at 20 ms", 100, 20),
         "lossy": Line("50 Mbit/s at 80 ms with 1% loss", 50, 80, 1)}


@dataclass
class Cell:
    work: Work
    runs: dict[str, list[Run]]  # of the tools that finished
    cut_off: dict[str, float]  # the others, with the seconds that they were given

    def best_rival(self, among: Optional[tuple[str, ...]] = None) -> Optional[str]:
        rivals = [name for name in self.runs if name not in OURS and name in (among or self.runs)]
        return min(rivals, key=lambda name: seconds(self.runs[name])) if rivals else None

    def wire_bytes(self, name: str) -> float:
        return median(run.wire_bytes for run in self.runs[name])


def _leave_only_ipv4(rig: Rig, line: Line) -> None:
    """A long wire is no local link. With no link-local address, all tools pay the same headers."""
    for end in rig.wires["ethernet"].ends if line.rtt_ms else ():
        end.host.sysctl(f"net.ipv6.conf.{end.interface}.disable_ipv6", "1")


def _set_up(rig: Rig, line: Line) -> str:
    """Returns the congestion control."""
    wire = rig.wires["ethernet"]
    if isinstance(wire, LongWire):
        wire.bottleneck(line.mbit, line.rtt_ms, line.loss_percent)
    elif line.mbit:
        wire.shape(line.mbit)
    for control in line.controls:
        try:
            for host in (rig.sender, rig.receiver):
                host.sysctl("net.ipv4.tcp_congestion_control", control)
            return control
        except LabError:
            continue
    return rig.sender.run("cat", "/proc/sys/net/ipv4/tcp_congestion_control").stdout.strip()


def _await_quiet(rig: Rig, line: Line) -> None:
    """What a tool that was cut off has left in its sockets still crosses the wire."""
    before = -math.inf
    while rig.wire_bytes() - before > QUIET_BYTES:
        before = rig.wire_bytes()
        time.sleep(0.05 + 2 * line.rtt_ms / 1000)


def _run_unchanged(tool: Tool, copy: Path, patience: float) -> Run:
    """The one copy goes from tool to tool."""
    before = data.listing(copy, "%i %s %T@")
    copy.rename(tool.copy)
    try:
        run = tool.run(patience=patience)
    finally:
        tool.copy.rename(copy)
    if data.listing(copy, "%i %s %T@") != before:
        raise LabError("an unchanged tree was written to")
    return run


def _run(tool: Tool, work: Work, patience: float) -> Run:
    if work.old:
        subprocess.run(["cp", "-a", work.old, tool.copy], check=True)
    data.warm(tool.folder, work.source.size)
    run = tool.run(patience=patience)
    data.verify(work.source, tool.copy)
    return run


def _tools(session: Session, rig: Rig, work: Work, ours: dict[str, Fourwire]) -> dict[str, Tool]:
    usual = COMPARERS if work.old == work.source.path else COPIERS
    if "plain" in ours and usual == COPIERS and not work.old:
        usual = (*usual, "rclone-https")
    for tool in ours.values():
        tool.source = work.source
        tool.replace_files(bool(work.old))
    tools: dict[str, Tool] = {**ours, **session.make_tools(
        rig, work.source, [name for name in usual if name in TOOLS], ["rsync-ssh"])}
    if "syncthing" in usual and session.wants("syncthing") and Syncthing.is_there():
        tools["syncthing"] = Syncthing(rig, work.source, work.old)
    return tools


def _play(session: Session, rig: Rig, line: Line, work: Work, ours: dict[str, Fourwire]) -> Cell:
    """Each round starts one tool further on. Fourwire is never cut off, nor is the tool that its
    bytes are judged by."""
    tools, cell = _tools(session, rig, work, ours), Cell(work, {}, {})
    names, copy = list(tools), rig.folder / "unchanged"
    unchanged = work.old == work.source.path
    if unchanged:
        subprocess.run(["cp", "-a", work.source.path, copy], check=True)
    for number in range(session.matrix_runs * work.repeats):
        for name in names[number % len(names):] + names[:number % len(names)]:
            # Syncthing takes seconds to set up for each run.
            if name in cell.cut_off or (name == "syncthing" and number >= session.matrix_runs):
                continue
            best = min(map(seconds, cell.runs.values()), default=math.inf)
            spared = name in OURS or name in cell.runs or (
                name == "rsync-z" and _judges_bytes(line, work))
            patience = math.inf if spared else max(best * session.cut_off, CUT_OFF_LEAST_SECONDS)
            try:
                run = (_run_unchanged(tools[name], copy, patience) if unchanged else
                       _run(tools[name], work, patience))
                cell.runs.setdefault(name, []).append(run)
            except CutOff:
                cell.cut_off[name] = patience
                _await_quiet(rig, line)
            data.remove(tools[name].copy if name in OURS else tools[name].inbox)
            tools[name].inbox.mkdir(exist_ok=True)
    data.remove(copy)
    return cell


def _judges_bytes(line: Line, work: Work) -> bool:
    return bool(work.most_bytes) and 0 < line.mbit <= SLOW_MBIT


def _title(name: str) -> str:
    return TOOLS[name][0] if name in TOOLS else "Syncthing"


def _judge_time(what: str, cell: Cell, name: str) -> Optional[list[str]]:
    """A row for the cells in which Fourwire is behind. On a cable, TLS meets only its like."""
    among = ENCRYPTED if name == "tls" and "plain" in cell.runs else None
    rival = cell.best_rival(among)
    if not rival:
        return None
    ratio = seconds(cell.runs[rival]) / seconds(cell.runs[name])
    return [what, _title(name), _title(rival), f"{ratio:.2f}x"] if ratio * LEVEL < 1 else None


def _judge_targets(session: Session, line: Line, name: str, cell: Cell) -> None:
    work, runs = cell.work, cell.runs
    what = f"{line.title}: {work.title}"
    if _judges_bytes(line, work) and work.most_bytes and {"tls", "rsync-z"} <= set(runs):
        ratio = cell.wire_bytes("tls") / cell.wire_bytes("rsync-z")
        session.target(f"{what}: wire bytes over those of `rsync -az`", f"{ratio:.3f}x",
                       f"at most {work.most_bytes:g}x", ratio <= work.most_bytes)
    if name == "tiny" and "plain" in runs:
        for ours in OURS:
            if ours in runs:
                session.under(f"{what}, {_title(ours)}", seconds(runs[ours]) * 1000, 12, "ms")
    if name == "large-writes" and "tls" in runs:
        times = [seconds(runs[n]) if n in runs else cell.cut_off[n] for n in ("rsync", "rsync-z")
                 if n in runs or n in cell.cut_off]
        if times:
            session.at_least(f"{what}, against rsync", min(times) / seconds(runs["tls"]), 2)


def _print(title: str, cells: list[Cell]) -> None:
    names = [name for name in (*TOOLS, "syncthing")
             if any(name in cell.runs or name in cell.cut_off for cell in cells)]
    head = ["work", *map(_title, names)]

    def time_of(cell: Cell, name: str) -> str:
        return (figure(seconds(cell.runs[name])) if name in cell.runs else
                f"over {figure(cell.cut_off[name])}" if name in cell.cut_off else "")

    print_table(f"{title}: seconds", head,
                [[cell.work.title, *(time_of(cell, name) for name in names)] for cell in cells])
    print_table(f"{title}: KiB on the wire", head,
                [[cell.work.title, *(figure(cell.wire_bytes(name) / 1024) if name in cell.runs
                                     else "" for name in names)] for cell in cells])


def _start_ours(session: Session, rig: Rig, line: Line, works: Works) -> dict[str, Fourwire]:
    """Each has sent one file, and so has the ticket that only a first job has to fetch."""
    first = works.tiny(line.mbit)
    ours = {name: Fourwire(rig, first.source, [wire])
            for name, wire in zip(OURS, ("thunderbolt", "ethernet"))
            if session.wants(name) and (name == "tls" or not line.mbit)}
    for tool in ours.values():
        tool.run()
        data.remove(tool.copy)
    return ours


def matrix(session: Session) -> None:
    """each work on each of four wires, beside rsync, rclone, scp and Syncthing"""
    works = Works(session)
    behind: list[list[str]] = []
    for wire in session.wires or LINES:
        line, cells = LINES[wire], []
        # Reading 2 GiB at both ends takes as long on any wire, so one is enough.
        names = session.works or [n for n in WORKS if n != "large-writes" or wire == "gigabit"]
        with Rig(session.folder, rtt_ms=line.rtt_ms) as rig:
            _leave_only_ipv4(rig, line)
            ours = _start_ours(session, rig, line, works)
            control = _set_up(rig, line)
            for name in names:
                cell = _play(session, rig, line, WORKS[name](works, line.mbit), ours)
                cells.append(cell)
                _judge_targets(session, line, name, cell)
                what = f"{line.title}: {cell.work.title}"
                behind += filter(None, (_judge_time(what, cell, each) for each in ours))
        _print(f"{line.title}, {control}", cells)
    print_table("Where Fourwire is not first, nor within 3%",
                ["cell", "ours", "first", "our speed"], behind or [["nowhere", "", "", ""]])


SCENARIOS = [matrix]
