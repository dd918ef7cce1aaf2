"""Two hosts, joined by a "Thunderbolt" cable and by Ethernet."""

import itertools
import shutil
import subprocess
from pathlib import Path
from typing import Any, Optional

from netlab import Host, Lab, LabError, Node, wait_for
from netlab.host import USER_ID
from netlab.node import PEERS, SERVICES
from netlab.util import PATH, Word

USER = "bench"
STAMP = 'exec 3>"$0"; echo "$EPOCHREALTIME" >&3; exec "$@" 3>&-'


def peer_program(name: str) -> str:
    """The one that scripts/peers has fetched, or else the one that is installed."""
    found = shutil.which(name, path=f"{PEERS / 'bin'}:{PATH}")
    if not found:
        raise LabError(f"{name} is missing; run `scripts/peers {name}`, or leave it out of --tools")
    return found


class Rig:
    """Every program runs as the same ordinary user, and files go from `sender` to `receiver`."""

    def __init__(self, memory: Path, disk: Optional[Path] = None, rtt_ms: float = 0) -> None:
        """Copies go to `disk` if there is one, else to `memory`. `rtt_ms` is Ethernet's."""
        self.memory = memory
        self.lab = Lab(disk or memory)
        self.folder = self.lab.folder
        self.sender, self.receiver = self.lab.host("sender"), self.lab.host("receiver")
        ends = self.sender, self.receiver
        self.wires = {"thunderbolt": self.lab.wire(*ends, "thunderbolt"),
                      "ethernet": self.lab.long_wire(*ends, rtt_ms) if rtt_ms else
                      self.lab.wire(*ends)}
        self.ports = itertools.count(6000)
        self._logs: dict[int, Path] = {}
        self._numbers = itertools.count()
        # ssh needs an account. A bare one keeps the real user's shell profile out of its times.
        passwd = self.folder / "passwd"
        passwd.write_text(f"{USER}:x:{USER_ID}:{USER_ID}::{self.folder}:/bin/sh\n")
        for host in (self.sender, self.receiver):
            host.run("mount", "--bind", passwd, "/etc/passwd")

    def spawn(self, host: Host, *argv: Word) -> "subprocess.Popen[Any]":
        log = self.folder / f"output{next(self._numbers)}"
        with log.open("wb") as output:
            process = host.spawn(*argv, root=False, cwd=self.folder, stdout=output, stderr=output,
                                 env={"HOME": str(self.folder)})
        self._logs[process.pid] = log
        return process

    def launch(self, host: Host, *argv: Word) -> "subprocess.Popen[Any]":
        """Like spawn, for a command that is timed: see launched()."""
        return self.spawn(host, "bash", "-c", STAMP, self.folder / "launched", *argv)

    def launched(self) -> float:
        """The time.time() at which the last command began, already inside its namespaces."""
        return float((self.folder / "launched").read_text().replace(",", "."))

    def output(self, process: "subprocess.Popen[Any]") -> str:
        """What the process has printed. Fails if it ended badly."""
        text = self._logs[process.pid].read_text(errors="replace")
        if process.returncode:
            raise LabError(f"{process.args!r} gave {process.returncode}:\n{text[-2000:]}")
        return text

    def serve(self, host: Host, port: int, *argv: Word) -> "subprocess.Popen[Any]":
        """Starts a server and waits until it listens, without connecting to it."""
        process = self.spawn(host, *argv)

        def listens() -> bool:
            if process.poll() is not None:
                raise LabError(f"{argv[0]!r} ended at once: {self.output(process)}")
            rows = [line.split() for table in ("tcp", "tcp6")
                    for line in Path(f"/proc/{host.pid}/net/{table}").read_text().splitlines()]
            return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)

        wait_for(listens, f"{argv[0]!r} to listen")
        return process

    def nodes(self, *kinds: str, shared: Optional[Path] = None,
              writable: Optional[Path] = None) -> tuple[Node, Node]:
        """A running, paired sender and receiver that use only those wires. The sender has the
        folder `shared` as its share "sources", and the receiver `writable` as "copies"."""
        config = "".join(f"{wire.interface} = ignore\n"
                         for kind, wire in self.wires.items() if kind not in kinds)
        config += f"[node]\nport = {next(self.ports)}"
        config += f"\n[shares]\nsources = {shared}" if shared else ""
        config += f"\n[share copies]\npath = {writable}\nwritable = true" if writable else ""
        a, b = (self.lab.node(host, config=config) for host in (self.sender, self.receiver))
        a.pair(b)
        for node in (b, a):
            node.up()
        a.wait_route(b, kinds[0])
        return a, b

    def wire_bytes(self) -> int:
        """What has arrived at either end. A packet that a full queue dropped did not cross."""
        return sum(end.host.counters(end.interface)[0]
                   for wire in self.wires.values() for end in wire.ends)

    def __enter__(self) -> "Rig":
        return self

    def __exit__(self, *_: object) -> None:
        self.lab.close()


def service_pids(node: Node) -> list[int]:
    states = node.services()
    return [int(states[service]["pid"]) for service in SERVICES]


def supervisor_pid(node: Node) -> int:
    return int(node.json("status")["supervisor"]["pid"])
