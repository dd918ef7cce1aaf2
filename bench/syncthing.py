"""Syncthing, which has no command that copies. Its clock runs from a request to scan the source
until the receiver lacks nothing, with both ends started and connected beforehand."""

import http.client
import json
import math
import os
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Optional, Sequence

from netlab import Host, LabError, wait_for

from . import data, meter
from .data import Source
from .rig import Rig, peer_program
from .tools import Run, Tool

KEY = "bench"
POLL_SECONDS = 0.01
CONFIG = """<configuration version="51">
<folder id="f" path="{folder}" type="{kind}" rescanIntervalS="0"
        fsWatcherEnabled="{watches}" fsWatcherDelayS="{watch_delay}">
  <device id="{own}"/><device id="{peer}"/><pullerDelayS>0</pullerDelayS>
  <scanProgressIntervalS>-1</scanProgressIntervalS><minDiskFree unit="%">0</minDiskFree>
  <maxConcurrentWrites>16</maxConcurrentWrites>
</folder>
<device id="{peer}" compression="always"><address>{address}</address></device>
<gui enabled="true" tls="false"><address>127.0.0.1:{api}</address><apikey>{key}</apikey></gui>
<options>
  <listenAddress>tcp://0.0.0.0:{port}</listenAddress>
  <globalAnnounceEnabled>false</globalAnnounceEnabled>
  <localAnnounceEnabled>false</localAnnounceEnabled><relaysEnabled>false</relaysEnabled>
  <natEnabled>false</natEnabled><urAccepted>-1</urAccepted>
  <autoUpgradeIntervalH>0</autoUpgradeIntervalH><setLowPriority>false</setLowPriority>
  <crashReportingEnabled>false</crashReportingEnabled>
</options>
</configuration>"""


class Device:
    def __init__(self, rig: Rig, host: Host, home: Path) -> None:
        self._rig, self._host, self._home = rig, host, home
        self._syncthing("generate", "--no-port-probing")
        self.id = self._syncthing("device-id").strip()

    def _syncthing(self, *args: str) -> str:
        return self._host.run(peer_program("syncthing"), *args, "--home", self._home, root=False,
                              env={"HOME": str(self._home)}).stdout

    def start(self, peer: "Device", watch_delay: int = 0, **settings: object) -> None:
        api = next(self._rig.ports)
        (self._home / "config.xml").write_text(
            CONFIG.format(own=self.id, peer=peer.id, api=api, key=KEY, watch_delay=watch_delay,
                          watches=str(bool(watch_delay)).lower(), **settings))
        self.process = self._rig.serve(self._host, api, peer_program("syncthing"), "serve",
                                       "--no-browser", "--no-restart", "--no-upgrade",
                                       "--no-port-probing", "--home", self._home)
        self._api = http.client.HTTPConnection("127.0.0.1", api)
        self._api.auto_open = 0  # a new connection would be outside the host
        self._api.sock = self._host.socket()
        self._api.sock.connect(("127.0.0.1", api))

    def ask(self, path: str, method: str = "GET", patience: float = math.inf) -> Any:
        self._api.sock.settimeout(min(patience, meter.RUN_SECONDS_MAX))
        self._api.request(method, f"/rest/{path}", headers={"X-API-Key": KEY})
        answer = self._api.getresponse()
        body = answer.read()
        if answer.status != 200:
            raise LabError(f"Syncthing answered {path} with {answer.status}: {body[:200]!r}")
        return json.loads(body or "null")

    def status(self) -> Any:
        return self.ask("db/status?folder=f")

    def has_all_of(self, other: "Device", sequence: int, size: int = 0) -> bool:
        """It counts an index as received a moment before it needs anything from it."""
        status = self.status()
        return bool((status["remoteSequence"] or {}).get(other.id, 0) >= sequence and
                    status["localBytes"] >= size and
                    status["state"] == "idle" and not status["needTotalItems"])

    def stop(self) -> None:
        self._api.close()
        meter.kill(self.process)


class Syncthing(Tool):
    def __init__(self, rig: Rig, source: Source, old: Optional[Path]) -> None:
        super().__init__(rig, source)
        self._old = old

    @staticmethod
    def is_there() -> bool:
        """The matrix runs without it; the conditions above the tables then say so."""
        try:
            return bool(peer_program("syncthing"))
        except LabError:
            return False

    def _connect(self, sender: Device, receiver: Device) -> None:
        wait_for(lambda: bool(sender.ask("system/connections")["connections"][receiver.id]
                              ["connected"]), "Syncthing to connect", timeout=90)
        wait_for(lambda: sender.status()["state"] == "idle" and
                 receiver.has_all_of(sender, sender.status()["sequence"]),
                 "Syncthing to settle", timeout=90)

    def _time(self, sender: Device, receiver: Device, patience: float) -> Run:
        wire_bytes, cpu, began = self.rig.wire_bytes(), meter.busy_seconds(), time.monotonic()
        try:
            sender.ask("db/scan?folder=f", "POST", patience)
        except TimeoutError:
            raise meter.CutOff from None
        sequence = sender.status()["sequence"]
        while not receiver.has_all_of(sender, sequence, self.source.size):
            if time.monotonic() - began > min(patience, meter.RUN_SECONDS_MAX):
                raise meter.CutOff
            time.sleep(POLL_SECONDS)
        return Run(time.monotonic() - began, meter.busy_seconds() - cpu,
                   self.rig.wire_bytes() - wire_bytes, None, {})

    def run(self, sample: bool = False, watchers: Sequence[Callable[[], None]] = (),
            patience: float = math.inf) -> Run:
        state, port = self.folder / "state", next(self.rig.ports)
        outbox = state / "outbox"
        outbox.mkdir(parents=True)
        if self._old:
            os.link(self._old, outbox / self.copy.name)
        sender, receiver = (Device(self.rig, host, state / host.name)
                            for host in (self.rig.sender, self.rig.receiver))
        receiver.start(sender, folder=self.inbox, kind="sendreceive", port=port, address="dynamic")
        sender.start(receiver, folder=outbox, kind="sendonly", port=port,
                     address=f"tcp://{self.wire.b.address}:{port}")
        try:
            self._connect(sender, receiver)
            subprocess.run(["cp", "-alf", self.source.path, outbox], check=True)
            return self._time(sender, receiver, patience)
        finally:
            sender.stop()
            receiver.stop()
            data.remove(state)
