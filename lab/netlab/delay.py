"""A long wire: two taps with the delay line of delay.c between them."""

import subprocess
from pathlib import Path
from typing import Optional

from .machine import build_program, need_tun
from .util import LabError
from .wire import End, Wire


def build_line(folder: Path) -> Path:
    need_tun()
    return build_program(Path(__file__).with_name("delay.c"), folder)


class LongWire(Wire):
    def __init__(self, a: End, b: End, program: Path, rtt_ms: float, jitter_ms: float = 0) -> None:
        self._program = program
        self._line: Optional["subprocess.Popen[bytes]"] = None
        self.rtt_ms, self.jitter_ms = rtt_ms, jitter_ms
        self._bottleneck = (0.0, 0.0, 0.0)
        super().__init__(a, b)

    def delay(self, rtt_ms: float, jitter_ms: float = 0) -> None:
        """From now on a round trip takes rtt_ms, give or take up to jitter_ms in each direction."""
        self.rtt_ms, self.jitter_ms = rtt_ms, jitter_ms
        assert self._line and self._line.stdin and self._line.stdout
        self._line.stdin.write(b"%d %d %d %d %d\n"
                               % (rtt_ms * 500, jitter_ms * 1000, *self._bottleneck))
        if not self._line.stdout.readline():
            raise LabError(f"the delay line of {self.interface} has ended")

    def bottleneck(self, mbit: float, buffer_ms: float, loss_percent: float = 0) -> None:
        """A router on the way, in each direction. Unlike shape(), its queue is out of the sending
        kernel's sight; unlike cut(), it loses single packets and not whole bursts."""
        self._bottleneck = (mbit * 1000, buffer_ms * 1000, loss_percent * 10_000)
        self.delay(self.rtt_ms, self.jitter_ms)

    def _create(self) -> None:
        self._line = self.a.host.spawn(self._program, self.a.interface, "far", bufsize=0,
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.delay(self.rtt_ms, self.jitter_ms)
        self.a.host.ip(f"link set {self.a.interface} txqueuelen 10000",
                       f"link set far txqueuelen 10000 netns {self.b.host.pid}")
        self.b.host.ip(f"link set far name {self.b.interface}")

    def remove(self) -> None:
        super().remove()
        assert self._line
        self._line.communicate()
