"""A small change to a large file, where the destination can clone."""

import subprocess

from netlab.xfs import mount_xfs

from . import data
from .copies import interleave, seconds
from .data import GiB
from .report import figure, print_table
from .rig import Rig
from .session import Session
from .tools import TOOLS, Fourwire, RsyncDaemon, Run, Tool
from .works import Works

MBIT = 1000


def cloning(session: Session) -> None:
    """150 writes in 2 GiB at 1 Gbit/s, to XFS, beside rsync"""
    work = Works(session).large_writes(MBIT)
    with Rig(session.folder) as rig:
        folder = rig.folder / "volume"
        volume = mount_xfs(rig.receiver, folder, 3 * work.source.size + GiB)
        rig.wires["ethernet"].shape(MBIT)
        ours = Fourwire(rig, work.source, ["ethernet"], share=folder)
        ours.replace_files(True)
        rsync = RsyncDaemon(rig, work.source, inbox=folder)
        subprocess.run(["cp", "-a", str(work.old), volume / "old"], check=True)

        def update(tool: Tool, sample: bool) -> Run:
            """The old copy has just been read, since on tmpfs it would be in memory too."""
            copy = volume / tool.copy.name
            subprocess.run(["cp", "-a", "--reflink=always", volume / "old", copy], check=True)
            rig.receiver.run("sync", "--file-system", folder)
            data.warm(rig.folder, work.source.size)
            subprocess.run(["cat", copy], stdout=subprocess.DEVNULL, check=True)
            run = tool.run(sample)
            data.verify(work.source, copy)
            data.remove(copy)
            for trash in volume.glob(".fourwire-trash-*"):
                data.remove(trash)
            return run
        runs = interleave({"tls": ours, "rsync": rsync}, session.runs, update)
    title = f"On XFS at 1 Gbit/s: {work.title}"
    print_table(title, ["tool", "s"], [[TOOLS[name][0], figure(seconds(its))]
                                       for name, its in runs.items()])
    session.at_least(f"{title}, against rsync", seconds(runs["rsync"]) / seconds(runs["tls"]), 2)


SCENARIOS = [cloning]
