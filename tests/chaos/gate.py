"""Holds the nodes at a chosen disk call, and knows what they have not synced. See gate.c."""

import ctypes
import mmap
import os
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

SOURCE = Path(__file__).with_suffix(".c")
STEPS = ("read", "change")
WRITES_MAX = 16384
NEVER = 1 << 62
SLOWED_US = 30_000
Number = ctypes.c_uint64


class Shared(ctypes.Structure):
    _fields_ = [("steps", Number * 2), ("closes_at", Number * 2), ("closed", Number),
                ("delay_us", Number), ("finished", Number), ("noted", Number),
                ("writes", Number * 4 * WRITES_MAX)]


class Gate:
    def __init__(self, folder):
        self.env = {"GATE_FILE": str(folder / "gate"), "GATE_BELL": str(folder / "bell")}
        with (folder / "gate").open("w+b") as file:
            file.truncate(ctypes.sizeof(Shared))
            self._shared = Shared.from_buffer(mmap.mmap(file.fileno(), 0))
        os.mkfifo(folder / "bell")
        self.bell = os.open(folder / "bell", os.O_RDWR | os.O_NONBLOCK)
        self.open()

    def open(self, step=None, count=0):
        """Lets calls pass: all, or those before the `count`th further one of that kind."""
        for n, kind in enumerate(STEPS):
            self._shared.closes_at[n] = self._shared.steps[n] + count if kind == step else NEVER
        self._shared.closed = 0

    def is_closed(self):
        with suppress(BlockingIOError):
            os.read(self.bell, 64)
        return bool(self._shared.closed)

    @contextmanager
    def slowed(self):
        """For a command that waits for the job to let go, and must reach it before it ends."""
        self._shared.delay_us = SLOWED_US
        self.open()
        try:
            yield
        finally:
            self._shared.delay_us = 0

    def at_rest(self, look):
        """What look() gives when no name changes meanwhile."""
        was_closed, self._shared.closed = self._shared.closed, 1
        while True:
            finished = self._shared.finished
            with suppress(FileNotFoundError):
                seen = look()
                if finished == self._shared.finished:
                    self._shared.closed = was_closed
                    return seen

    def forget_writes(self):
        ctypes.memset(self._shared.writes, 0, self._shared.noted * ctypes.sizeof(Number * 4))
        self._shared.noted = 0

    def unsynced(self, top):
        """Maps each file under `top` that a power cut could damage to the ranges at risk."""
        ranges = defaultdict(list)
        for device, inode, offset, size in self._shared.writes[:self._shared.noted]:
            if size:
                ranges[device, inode].append((offset, size))
        found = {}
        for path in sorted(top.rglob("*")) if ranges else ():
            status = path.lstat()
            if (status.st_dev, status.st_ino) in ranges:
                found[path] = ranges[status.st_dev, status.st_ino]
        return found

    def close(self):
        os.close(self.bell)
