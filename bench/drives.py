"""Scenarios on drives that are slow by a model: see lab/netlab/drive.c."""

import subprocess
import time
from typing import Callable

from netlab.drive import Drive

from . import data
from .data import KiB, MiB, Source
from .report import amount, figure, print_table
from .rig import Rig
from .session import Session
from .tools import Fourwire

RATE, SEEK_MS = 60 * MiB, 8


def _timed(rig: Rig, script: str, *args: object) -> float:
    began = time.monotonic()
    rig.sender.run("sh", "-ec", script, *map(str, args), timeout=600)
    return time.monotonic() - began


def _play(session: Session, title: str, make: Callable[[Drive], Source]) -> list[str]:
    size = session.scaled(512 * MiB) + 256 * MiB
    with Rig(session.folder) as rig, \
            Drive(rig.sender, rig.folder / "card", size, spins=True) as card, \
            Drive(rig.receiver, rig.folder / "disk", size, spins=True) as disk:
        made = make(card)
        source = Source(card.folder / made.path.name, made.files, made.size)
        tool = Fourwire(rig, source, ["ethernet"], share=disk.folder)
        tool.replace_files(True)
        card.forget()
        card.pace(RATE, SEEK_MS)
        alone = _timed(rig, 'find "$0" -type f | sort | xargs cat >/dev/null', source.path)
        seeks_alone = card.seeks()
        card.forget()
        for drive in (card, disk):
            drive.pace(RATE, SEEK_MS)
        seconds = tool.run().seconds
        seeks, writing = card.seeks(), disk.busy_seconds()
        for drive in (card, disk):
            drive.pace()
        subprocess.run(["diff", "-r", made.path, disk.path / made.path.name], check=True)
    what = f"{title}, {amount(source.size)}"
    session.at_least(f"{what}: the slower drive's time alone, over the job's",
                     max(alone, writing) / seconds, 0.85)
    return [what, *map(figure, (alone, writing, seconds)), str(seeks_alone), str(seeks)]


def slow_drives(session: Session) -> None:
    """from a cold spinning disk to another, each of 60 MiB/s with seeks of 8 ms"""
    works: dict[str, Callable[[Drive], Source]] = {
        "one file": lambda card: data.make_file(card.path / "film", session.scaled(384 * MiB)),
        "clips": lambda card: data.make_tree(card.path / "clips", session.scaled(48), 4 * MiB,
                                             12 * MiB),
        "small files": lambda card: data.make_tree(card.path / "small", session.scaled(3000),
                                                   KiB, 128 * KiB)}
    print_table("From a spinning disk to another: Fourwire, TLS",
                ["work", "`cat` alone, s", "destination busy, s", "job, s", "seeks of `cat`",
                 "seeks of the job"], [_play(session, *work) for work in works.items()])


SCENARIOS = [slow_drives]
