"""Following the jobs of a config, under a date that the test sets."""

import calendar
import time
from pathlib import Path

from netlab import wait_for
from netlab.machine import build_library


class Clock:
    """The date of a node's transfer, in UTC. Make it before the node is up."""

    def __init__(self, node, folder, start):
        self.node, self.file = node, folder / "clock"
        library = build_library(Path(__file__).with_name("clock_shim.c"), folder)
        node.env.update(LD_PRELOAD=str(library), SHIM_CLOCK=str(self.file), TZ="UTC")
        self.set(start)

    def set(self, date):
        """`date` is like "2030-01-07 03:00", or seconds since 1970."""
        if isinstance(date, str):
            date = calendar.timegm(time.strptime(date, "%Y-%m-%d %H:%M"))
        self.now = date
        self.file.with_suffix(".new").write_text(str(date - int(time.time())))
        self.file.with_suffix(".new").replace(self.file)

    def jump(self, date):
        """A reload spares the wait for transfer's next look at the clock."""
        self.set(date)
        self.node.call("transfer", "reload")


def schedule(node, name):
    [found] = [each for each in node.call("transfer", "schedules")["schedules"]
               if each["name"] == name]
    return found


def runs(node, name):
    """Those that have ended, the newest first."""
    return node.call("transfer", "history", name=name)["jobs"]


def settle(node, name, count):
    """Waits until the job is idle, having had exactly that many runs."""
    wait_for(lambda: len(runs(node, name)) >= count and schedule(node, name)["state"] == "idle",
             f"run {count} of {name}", timeout=20, every=0.05)
    found = runs(node, name)
    assert len(found) == count
    return found
