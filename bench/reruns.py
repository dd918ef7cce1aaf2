"""Scenarios in which the destination already holds a copy."""

import os
import subprocess

from netlab import LabError

from . import data
from .copies import interleave, judge, print_runs
from .data import KiB, MiB
from .report import amount, figure, print_table
from .rig import Rig
from .session import Session
from .tools import TOOLS, Fourwire, Run, Tool

EDIT_BYTES = 4 * KiB


def unchanged(session: Session) -> None:
    """a tree of 100,000 files that is already there"""
    source = data.make_tree(session.path("unchanged"), session.scaled(100_000), 1, KiB)
    with Rig(session.folder) as rig:
        copy = rig.folder / "copy"
        subprocess.run(["cp", "-a", source.path, copy], check=True)
        before = data.listing(copy, "%i %s %T@")

        def again(tool: Tool, sample: bool) -> Run:
            copy.rename(tool.copy)
            run = tool.run(sample)
            tool.copy.rename(copy)
            if data.listing(copy, "%i %s %T@") != before:
                raise LabError("an unchanged tree was written to")
            return run

        tools = session.make_tools(rig, source, ["plain", "tls", "rsync", "rsync-ssh"],
                                   ["rclone-webdav"])
        runs = interleave(tools, session.runs, again)
        data.verify(source, copy)
    title = f"An unchanged tree of {source.files:,} files"
    print_runs(title, runs, "files/s", source.files)
    judge(session, title, runs, "plain", "rsync", 1.5)
    judge(session, title, runs, "tls", "rsync-ssh", 1.5)
    data.remove(source.path)


def edit(session: Session) -> None:
    """4 KiB overwritten, or inserted, in the middle of 256 MiB, once"""
    old = os.urandom(session.scaled(256 * MiB))
    middle = len(old) // 2
    path = session.path("edit")
    rows = []
    for how, resume in (("overwritten", middle + EDIT_BYTES), ("inserted", middle)):
        size = path.write_bytes(old[:middle] + os.urandom(EDIT_BYTES) + old[resume:])
        source = data.Source(path, 1, size)
        with Rig(session.folder) as rig:
            for name, tool in session.make_tools(rig, source, ["tls", "rsync"],
                                                 ["plain", "rsync-ssh"]).items():
                tool.copy.write_bytes(old)
                os.utime(tool.copy, (1e9, 1e9))
                if isinstance(tool, Fourwire):
                    tool.options = ["--overwrite"]
                run = tool.run()
                data.verify(source, tool.copy)
                share = 100 * run.wire_bytes / size
                rows.append([how, TOOLS[name][0], f"{run.wire_bytes:,}", figure(share),
                             figure(run.seconds)])
                if isinstance(tool, Fourwire):
                    session.under(f"4 KiB {how}: wire bytes of {TOOLS[name][0]}", share, 5, "%")
    print_table(f"An edit of 4 KiB in a file of {amount(len(old))}",
                ["edit", "tool", "wire bytes", "% of the file", "s"], rows)
    data.remove(path)


SCENARIOS = [unchanged, edit]
