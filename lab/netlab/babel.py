"""BIRD and babeld as Babel routers on one interface, with their default Hello intervals."""

import re
import socket
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Optional, Sequence

from .host import Host
from .node import PEERS
from .util import Unavailable, Word, need, wait_for

Prefix = tuple[str, str]  # the destination, and the source or ""


def _prefix(to: str, source: Optional[str]) -> Prefix:
    return to, "" if not source or source.endswith("/0") else source


class BabelRouter(ABC):
    """Its costs follow docs/internals/babel.md. It announces prefixes as unreachable routes."""

    def __init__(self, host: Host, interface: str, folder: Path) -> None:
        self.host, self.interface, self.folder = host, interface, folder
        self.announced: list[Prefix] = []
        self._process: Optional["subprocess.Popen[Any]"] = None

    def _spawn(self, *argv: Word) -> None:
        with open(self.folder / "babel.log", "ab") as log:
            self._process = self.host.spawn(*argv, stdout=log, stderr=log)

    def crash(self) -> None:
        assert self._process
        self._process.kill()
        self._process.wait()

    @abstractmethod
    def start(self) -> None:
        """Returns when it answers questions."""

    @abstractmethod
    def announce(self, prefixes: Sequence[Prefix]) -> None:
        """Replaces what it announces."""

    @abstractmethod
    def neighbour(self) -> Optional[tuple[int, float]]:
        """The cost of its one neighbour, and the round trip in ms, which is 0 until measured."""

    @abstractmethod
    def routes(self) -> dict[Prefix, int]:
        """The metric of each route that it has learned and selected."""


class Bird(BabelRouter):
    PROGRAMS = PEERS / "bin"

    def _configure(self) -> Path:
        ipv4 = "".join(f"route {to} unreachable; " for to, _ in self.announced if "." in to)
        ipv6 = "".join(f"route {to} from {source or '::/0'} unreachable; "
                       for to, source in self.announced if ":" in to)
        config = self.folder / "bird.conf"
        config.write_text(f"""
            log stderr all;
            router id 192.0.2.99;
            ipv6 sadr table sadr6;
            protocol device {{ }}
            protocol static {{ ipv4; {ipv4} }}
            protocol static {{ ipv6 sadr; {ipv6} }}
            protocol kernel {{ ipv4 {{ export where source = RTS_BABEL; }}; }}
            protocol kernel {{ ipv6 sadr {{ export where source = RTS_BABEL; }}; }}
            protocol babel mesh {{
                ipv4 {{ import all; export all; }};
                ipv6 sadr {{ import all; export all; }};
                interface "{self.interface}" {{
                    type tunnel; extended next hop on;
                    rtt cost 16384; rtt min 1 ms; rtt max 1024 ms;
                }};
            }}""")
        return config

    def _ask(self, command: str) -> str:
        return self.host.run(self.PROGRAMS / "birdc", "-s", "/run/bird.ctl", command,
                             check=False).stdout

    def start(self) -> None:
        if not (self.PROGRAMS / "bird").exists():
            raise Unavailable("BIRD is missing; run scripts/peers bird")
        self._spawn(self.PROGRAMS / "bird", "-f", "-c", self._configure(), "-s", "/run/bird.ctl")
        wait_for(lambda: "Daemon is up" in self._ask("show status"), "BIRD to start", 30, 0.1)

    def announce(self, prefixes: Sequence[Prefix]) -> None:
        self.announced = list(prefixes)
        self._configure()
        self._ask("configure")

    def neighbour(self) -> Optional[tuple[int, float]]:
        for line in self._ask("show babel neighbors").splitlines():
            if line.startswith("fe80:"):
                return int(line.split()[2]), float(line.split()[-1])
        return None

    def routes(self) -> dict[Prefix, int]:
        found = re.findall(r"^(\S+)(?: from (\S+))? +unicast \[mesh .*\] \* \(\d+/(\d+)\)",
                           self._ask("show route table all"), re.MULTILINE)
        return {_prefix(to, source): int(metric) for to, source, metric in found}


class Babeld(BabelRouter):
    """Version 1.12.1 names the wrong prefix when it withdraws a route of its own. The retraction
    then comes only on request, as the route nears expiry, so its update interval is shortened."""

    PORT = 33123
    PROTOCOL = 77  # marks the kernel routes that it is to announce

    def _dump(self) -> list[dict[str, str]]:
        """Each line of its state, whose words are names and values by turns."""
        with self.host.socket(socket.AF_INET6) as control:
            try:
                control.connect(("::1", self.PORT))
            except ConnectionRefusedError:
                return []
            control.sendall(b"dump\nquit\n")
            lines = [line.split() for line in control.makefile() if line.startswith("add ")]
        return [dict(zip(words[1::2], words[2::2])) for words in lines]

    def start(self) -> None:
        config = self.folder / "babeld.conf"
        config.write_text(f"""
            random-id true
            interface {self.interface} type tunnel rtt-min 1 rtt-max 1024 max-rtt-penalty 16384
            interface {self.interface} update-interval 4
            redistribute proto {self.PROTOCOL} allow
            redistribute local deny\n""")
        self.host.ip(*(f"route flush {family} proto babel" for family in ("root 0/0", "root ::/0")))
        self._spawn(need("babeld"), "-c", config, "-g", self.PORT, "-I", "",
                    "-S", self.folder / "babeld.state")
        wait_for(self._dump, "babeld to start", 30, 0.1)

    def announce(self, prefixes: Sequence[Prefix]) -> None:
        old, new = set(self.announced), set(prefixes)
        for verb, changed in ("add", new - old), ("delete", old - new):
            for to, source in changed:
                self.host.run("ip", "route", verb, "unreachable", to,
                              *(["from", source] if source else []), "proto", self.PROTOCOL)
        self.announced = list(prefixes)

    def neighbour(self) -> Optional[tuple[int, float]]:
        return next(((int(line["cost"]), float(line.get("rtt", 0)))
                     for line in self._dump() if "neighbour" in line), None)

    def routes(self) -> dict[Prefix, int]:
        return {_prefix(line["prefix"], line["from"]): int(line["metric"]) for line in self._dump()
                if "route" in line and line["installed"] == "yes" and line["metric"] != "65535"}
