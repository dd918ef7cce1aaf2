"""Measures time, CPU and memory."""

import contextlib
import math
import os
import select
import signal
import subprocess
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping, Optional, Sequence

from netlab import LabError

RUN_SECONDS_MAX = 900
WATCH_SECONDS = 0.005
SAMPLING_SHARE = 0.04  # of one core: sampling pauses for as long as keeps it under this


def busy_seconds() -> float:
    """CPU time of the whole machine less this process, so that the kernel's network work counts."""
    with open("/proc/stat") as stat:
        user, nice, system, _, _, irq, softirq = map(int, stat.readline().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK") - time.process_time()


def cpu_seconds(pids: Iterable[int]) -> float:
    """What those processes have used, threads that have ended included; 0 for one that has gone."""
    total = 0.0
    for pid in pids:
        with contextlib.suppress(OSError):
            total += time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid(3) numbers it
    return total


def busy_cores(seconds: float) -> float:
    before = busy_seconds()
    time.sleep(seconds)
    return max(0.0, busy_seconds() - before) / seconds


class CutOff(Exception):
    """A run has used up the time that it was given."""


def kill(process: "subprocess.Popen[Any]") -> None:
    """With its descendants."""
    for pid in _with_descendants([process.pid]):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    process.wait()


def wait_exit(process: "subprocess.Popen[Any]", watchers: Sequence[Callable[[], None]],
              patience: float = math.inf) -> None:
    """Returns the moment that the process ends; Popen.wait with a timeout is up to 50 ms late."""
    began = time.monotonic()
    handle = os.pidfd_open(process.pid)
    try:
        while not select.select([handle], [], [], WATCH_SECONDS if watchers else 0.05)[0]:
            if time.monotonic() - began > patience:
                kill(process)
                raise CutOff
            if time.monotonic() - began > RUN_SECONDS_MAX:
                raise LabError(f"a run took over {RUN_SECONDS_MAX} s")
            for watcher in watchers:
                watcher()
    finally:
        os.close(handle)
    process.wait()


def _read(pid: int, name: str) -> str:
    """Empty once the process has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def _bytes(text: str, field: str) -> int:
    rest = text.partition(f"\n{field}:")[2]
    return int(rest.split(maxsplit=1)[0]) * 1024 if rest else 0


def _with_descendants(roots: Iterable[int]) -> list[int]:
    family = list(roots)
    for pid in family:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                family += map(int, _read(pid, f"task/{thread}/children").split())
    return family


@dataclass
class Usage:
    pss: int = 0
    rss: int = 0


class Memory:
    """Follows the peaks of groups of processes, with their descendants."""

    def __init__(self, groups: Mapping[str, Sequence[int]]) -> None:
        self.groups = dict(groups)
        self.peak: dict[str, Usage] = defaultdict(Usage)  # of each group's sum
        self.total = 0  # the peak of the PSS of all groups together
        self.processes: dict[tuple[str, str], int] = defaultdict(int)  # RSS by group and name
        self._due = 0.0
        for pids in groups.values():
            for pid in pids:
                Path(f"/proc/{pid}/clear_refs").write_text("5")  # restarts VmHWM

    def _sample_group(self, group: str) -> Usage:
        now = Usage()
        for pid in _with_descendants(self.groups[group]):
            rollup = _read(pid, "smaps_rollup")
            now.pss += _bytes(rollup, "Pss")
            now.rss += _bytes(rollup, "Rss")
            if name := os.path.basename(_read(pid, "cmdline").partition("\0")[0]):
                peak = _bytes(_read(pid, "status"), "VmHWM")
                self.processes[group, name] = max(self.processes[group, name], peak)
        return now

    def sample(self) -> None:
        total = 0
        for group in self.groups:
            now, peak = self._sample_group(group), self.peak[group]
            peak.pss, peak.rss = max(peak.pss, now.pss), max(peak.rss, now.rss)
            total += now.pss
        self.total = max(self.total, total)

    def __call__(self) -> None:
        if time.monotonic() >= self._due:
            before = time.process_time()
            self.sample()
            self._due = time.monotonic() + (time.process_time() - before) / SAMPLING_SHARE


class Unwritten:
    """Follows the peak of the machine's page cache that is still to reach a disk."""

    def __init__(self) -> None:
        self.peak = 0

    def __call__(self) -> None:
        text = Path("/proc/meminfo").read_text()
        self.peak = max(self.peak, _bytes(text, "Dirty") + _bytes(text, "Writeback"))


class FirstFile:
    """Notes when a folder first holds a file under its final name; temporaries begin with a dot."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._start = time.monotonic()
        self.seconds: Optional[float] = None

    def __call__(self) -> None:
        if self.seconds is None and self._folder.is_dir():
            with os.scandir(self._folder) as entries:
                if any(not e.name.startswith(".") and not e.name.endswith(".partial")
                       for e in entries):
                    self.seconds = time.monotonic() - self._start
