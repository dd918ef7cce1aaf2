"""A watched folder: what it takes of the machine, and how soon a change arrives."""

import os
import statistics
import time
from pathlib import Path

from netlab import LabError, Node, wait_for

from . import data, meter
from .data import KiB, MiB
from .report import figure, mebibytes, print_table
from .rig import Rig, supervisor_pid
from .session import Session
from .syncthing import Device, Syncthing

FILES_A_FOLDER = 50  # the watcher's memory grows with folders
CHANGES = 3
REST_SECONDS = 15
SYNCTHING_DELAYS = {"as it comes": 10, "with fsWatcherDelayS 1": 1}


def _make_tree(root: Path, files: int) -> Path:
    for first in range(0, files, FILES_A_FOLDER):
        number = first // FILES_A_FOLDER
        folder = root / f"d{number // 100:03}/d{number % 100:02}"
        folder.parent.mkdir(parents=True, exist_ok=True)
        data.make_empty_files(folder, min(FILES_A_FOLDER, files - first))
    return root


def _delays(source: Path, copy: Path) -> list[float]:
    """From the closing of a new file until the copy has it."""
    found = []
    for number in range(CHANGES):
        name, content = f"d000/d00/new{number}", os.urandom(64 * KiB)
        time.sleep(0.5)
        (source / name).write_bytes(content)
        began = time.monotonic()
        wait_for((copy / name).exists, "the change to arrive", timeout=120, every=0.01)
        found.append(time.monotonic() - began)
        if (copy / name).read_bytes() != content:
            raise LabError(f"{copy / name} is wrong")
    return found


def _has_settled(node: Node) -> bool:
    [job] = node.call("transfer", "schedules")["schedules"]
    if job["record"]["failures"] or (job["warning"] and job["state"] == "idle"):
        raise LabError(job["record"]["reason"] or job["warning"])
    return bool(job["record"]["last_success"] and job["state"] == "idle")


def _fourwire(session: Session, files: int) -> list[float]:
    with Rig(session.folder) as rig:
        a, b = rig.nodes("ethernet")
        source = _make_tree(rig.folder / "tree", files)
        copy = b.inbox / source.name
        node = {"sender": [supervisor_pid(a)]}  # the services are its children
        services = [int(each["pid"]) for each in a.services().values() if each["pid"]]
        first, watching = meter.Memory(node), meter.Memory(node)

        def settled() -> bool:
            first()
            return _has_settled(a)
        a.configure(f"[job tree]\nfrom = {source}\nto = {b.name}:\nwatch = yes\nmirror = yes")
        a.reload()
        wait_for(settled, "the first run", timeout=meter.RUN_SECONDS_MAX, every=0.2)
        data.verify(data.Source(source, files, 0), copy)
        delays = _delays(source, copy)
        wait_for(lambda: _has_settled(a), "the last run", every=0.2)
        time.sleep(1)
        period, pids = session.scaled(REST_SECONDS), [*node["sender"], *services]
        before = meter.cpu_seconds(pids)
        time.sleep(period)
        share = 100 * (meter.cpu_seconds(pids) - before) / period
        watching.sample()
    peaks = [each.peak["sender"].pss for each in (first, watching)]
    print_table(f"A node that watches {files:,} files, {FILES_A_FOLDER} to a folder",
                ["PSS in the first run, MiB", "PSS at rest, MiB", "% of a core at rest"],
                [[*map(mebibytes, peaks), figure(share)]])
    session.under(f"Watching {files:,} files: peak PSS", max(peaks) / MiB, 100, "MiB")
    session.under(f"Watching {files:,} files: CPU at rest", share, 0.1, "% of a core")
    session.under(f"Watching {files:,} files: the slowest change", max(delays), 5, "s")
    return delays


def _syncthing(session: Session, files: int, delay: int) -> list[float]:
    with Rig(session.folder) as rig:
        source, copy = _make_tree(rig.folder / "tree", files), rig.folder / "copy"
        copy.mkdir()
        port, address = next(rig.ports), rig.wires["ethernet"].b.address
        sender, receiver = (Device(rig, host, rig.folder / f"syncthing-{host.name}")
                            for host in (rig.sender, rig.receiver))
        receiver.start(sender, folder=copy, kind="sendreceive", port=port, address="dynamic")
        sender.start(receiver, folder=source, kind="sendonly", port=port,
                     address=f"tcp://{address}:{port}", watch_delay=delay)
        try:
            wait_for(lambda: sender.status()["localFiles"] == files and
                     receiver.has_all_of(sender, sender.status()["sequence"]),
                     "Syncthing to settle", timeout=120, every=0.2)
            return _delays(source, copy)
        finally:
            sender.stop()
            receiver.stop()


def watch(session: Session) -> None:
    """a watched mirror of a million files; a change's delay beside Syncthing's"""
    files, few = session.scaled(1_000_000), 500  # a larger tree would only slow Syncthing
    delays = {("Fourwire", files): _fourwire(session, files)}
    for title, delay in SYNCTHING_DELAYS.items() if Syncthing.is_there() else ():
        delays[f"Syncthing, {title}", few] = _syncthing(session, few, delay)
    print_table("From a change to its arrival, in seconds", ["tool", "files", "median", "slowest"],
                [[tool, f"{count:,}", figure(statistics.median(times)), figure(max(times))]
                 for (tool, count), times in delays.items()])


SCENARIOS = [watch]
