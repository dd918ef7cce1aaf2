"""Scenarios that offload a card to a local folder and to a peer."""

import os
import subprocess
import time
from pathlib import Path
from statistics import median
from typing import Callable

from netlab import Host, LabError, Unavailable, wait_for
from netlab.util import Word

from . import data, meter
from .data import MiB, Source
from .report import amount, figure, print_table
from .rig import Rig
from .session import Session
from .tools import RsyncDaemon

CLIPS = 12
CLIP_BYTES = 96 * MiB
CARD_BYTES_A_SECOND = 90 * 10 ** 6  # a UHS-I card
ASCMHL = Path(os.environ.get("FOURWIRE_PEERS", "build/peers")).resolve() / "ascmhl/bin/ascmhl"
OFFLOAD = "Fourwire offload"


def make_card(session: Session, name: str) -> Source:
    """Clips, each with the small file that a camera writes beside it."""
    root = session.path(name)
    (root / "CLIP").mkdir(parents=True)
    files = [data.make_file(root / f"CLIP/C{number:04}.{ending}", size) for number in range(CLIPS)
             for ending, size in (("MP4", session.scaled(CLIP_BYTES)), ("XML", 2000))]
    return Source(root, len(files), sum(file.size for file in files))


def timed(rig: Rig, host: Host, *argv: Word) -> float:
    process = rig.launch(host, *argv)
    meter.wait_exit(process, [])
    ended = time.time()
    rig.output(process)
    return ended - rig.launched()


class Offload:
    """One copy is in memory and the peer's is on the disk, so they count as two."""

    def __init__(self, session: Session, rig: Rig, card: Source) -> None:
        self.rig, self.card = rig, card
        self.here, self.peer = rig.nodes("ethernet")
        self.local = session.folder / "copy"

    def run(self, source: Path) -> float:
        took = timed(self.rig, self.rig.sender, self.here.programs / "fourwire", "--home",
                     self.here.home, "offload", source, "--to", self.local, "--to",
                     f"{self.peer.name}:")
        for folder in (self.local, self.peer.inbox):
            self.check_and_remove(folder / source.name)
        return took

    def check_and_remove(self, copy: Path) -> None:
        if not list(copy.glob("ascmhl/*.mhl")):
            raise LabError(f"{copy} has no history")
        data.remove(copy / "ascmhl")
        data.verify(self.card, copy)
        data.remove(copy)


def compare(session: Session, title: str, card: Source,
            ways: dict[str, Callable[[], float]]) -> dict[str, float]:
    """The median time of each way. They take turns at being first."""
    times: dict[str, list[float]] = {name: [] for name in ways}
    for number in range(session.runs):
        for name in list(ways)[::-1 if number % 2 else 1]:
            data.warm(session.folder, 2 * card.size)
            os.sync()
            times[name].append(ways[name]())
    print_table(f"{title}, {amount(card.size)}", ["what", "s", "range, s"],
                [[name, figure(median(its)), f"{figure(min(its))} to {figure(max(its))}"]
                 for name, its in times.items()])
    return {name: median(its) for name, its in times.items()}


def bytes_read(process: "subprocess.Popen[bytes]") -> int:
    return int(Path(f"/proc/{process.pid}/io").read_text().split()[1])


def card(session: Session) -> None:
    """two verified copies of a card that reads 90 MB/s, against reading it once"""
    if os.geteuid():
        raise Unavailable("mounting a FUSE file system needs root")
    source = make_card(session, "slow-card")
    with Rig(session.folder, session.disk) as rig:
        mount = rig.folder / source.path.name
        mount.mkdir()
        reader = rig.sender.spawn("bindfs", "-f", "-r", f"--read-rate={CARD_BYTES_A_SECOND}",
                                  source.path, mount)
        wait_for(lambda: rig.sender.path(mount / "CLIP").exists(), "bindfs to mount the card")
        offload = Offload(session, rig, source)
        readings = []

        def counted() -> float:
            before = bytes_read(reader)
            took = offload.run(mount)
            readings.append((bytes_read(reader) - before) / source.size)
            return took

        times = compare(session, "A card at 90 MB/s", source, {
            OFFLOAD: counted,
            "cat": lambda: timed(rig, rig.sender, "sh", "-c", 'cat "$0"/CLIP/* >/dev/null', mount)})
    data.remove(source.path)
    session.under("Two verified copies, against one reading of the card",
                  times[OFFLOAD] / times["cat"], 1.15, "x")
    session.under("Bytes read from the card, against its size", max(readings), 1.01, "x")


def fast_card(session: Session) -> None:
    """the same with no limit, against rsync to both and `ascmhl create` on each"""
    if not ASCMHL.exists():
        raise Unavailable("ascmhl is not there; run scripts/ascmhl")
    source = make_card(session, "fast-card")
    with Rig(session.folder, session.disk) as rig:
        offload, daemon = Offload(session, rig, source), RsyncDaemon(rig, source)
        local = offload.local / source.path.name

        def rsync_and_ascmhl() -> float:
            took = timed(rig, rig.sender, "rsync", "-a", source.path, offload.local)
            took += daemon.run().seconds
            for host, copy in ((rig.sender, local), (rig.receiver, daemon.copy)):
                took += timed(rig, host, ASCMHL, "create", "-h", "xxh128", copy)
                offload.check_and_remove(copy)
            return took

        other = "rsync twice, then ascmhl twice"
        times = compare(session, "A card with no limit", source,
                        {OFFLOAD: lambda: offload.run(source.path), other: rsync_and_ascmhl})
    data.remove(source.path)
    session.at_least("Offload, against rsync and ascmhl", times[other] / times[OFFLOAD], 2)


SCENARIOS = [card, fast_card]
