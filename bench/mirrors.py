"""Mirrors beside `rsync -a --delete`: when nothing has changed, and after a rename."""

import os
import time
from typing import Mapping

from . import data
from .copies import interleave, seconds
from .data import GiB, KiB, Source
from .report import figure, print_table
from .rig import Rig
from .session import Session
from .tools import Fourwire, RsyncDaemon, Run, Tool

CLIPS = 16
SETTLE_SECONDS = 3  # a node remembers nothing of files that have only just changed


def make_mirrors(rig: Rig, source: Source) -> dict[str, Tool]:
    """Each has made its first copy."""
    tools: dict[str, Tool] = {"Fourwire, TLS": Fourwire(rig, source, ["ethernet"]),
                              "rsync": RsyncDaemon(rig, source, ["--delete"])}
    tools["Fourwire, TLS"].options = ["--mirror"]
    for tool in tools.values():
        tool.run()
    return tools


def report(title: str, tools: Mapping[str, Tool], runs: Mapping[str, list[Run]]) -> None:
    for tool in tools.values():
        data.verify(tool.source, tool.copy)
    print_table(title, ["tool", "s", "CPU-s", "bytes on the wire"],
                [[name, figure(seconds(its)), f"{its[-1].cpu:.2f}", f"{its[-1].wire_bytes:,}"]
                 for name, its in runs.items()])


def mirror_unchanged(session: Session) -> None:
    """A mirror of 100,000 unchanged files, on the disk."""
    with Rig(session.folder, session.disk) as rig:
        source = data.make_tree(rig.folder / "unchanged", session.scaled(100_000), 1, KiB)
        tools = make_mirrors(rig, source)
        os.sync()
        time.sleep(SETTLE_SECONDS)
        first = {name: [tool.run()] for name, tool in tools.items()}
        runs = interleave(tools, session.runs, lambda tool, _: tool.run())
        report(f"A mirror of {source.files:,} unchanged files",
               tools, {**runs, **{f"{name}, first time": its for name, its in first.items()}})
    session.at_least("an unchanged mirror, against rsync",
                     seconds(runs["rsync"]) / seconds(runs["Fourwire, TLS"]), 1.5)


def mirror_renamed(session: Session) -> None:
    """A mirror after a folder of 2 GiB was renamed."""
    top = session.path("renamed")
    (top / "before").mkdir(parents=True)
    size = sum(data.make_file(top / f"before/clip{number}", session.scaled(2 * GiB // CLIPS)).size
               for number in range(CLIPS))
    with Rig(session.folder) as rig:
        tools = make_mirrors(rig, Source(top, CLIPS, size))
        (top / "before").rename(top / "after")
        runs = {name: [tool.run()] for name, tool in tools.items()}
        report(f"A mirror after a folder of {figure(size / GiB)} GiB was renamed", tools, runs)
    data.remove(top)
    session.under("a renamed folder's bytes on the wire",
                  100 * runs["Fourwire, TLS"][0].wire_bytes / size, 1, "%")


SCENARIOS = [mirror_unchanged, mirror_renamed]
