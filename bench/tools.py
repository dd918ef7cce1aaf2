"""The programs under comparison, each set up as someone who wants speed from it would."""

import json
import math
import subprocess
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Callable, Optional, Sequence

from netlab import LabError
from netlab.delay import LongWire
from netlab.node import BUILD
from netlab.util import Word, need

from . import meter
from .data import Source
from .rig import USER, Rig, peer_program, service_pids

Process = subprocess.Popen[Any]


@dataclass
class Run:
    seconds: float
    cpu: float
    wire_bytes: int
    memory: Optional[meter.Memory]
    server_cpu: dict[str, float]  # by end


class Tool:
    """Copies a source into `inbox`. Its servers start when it is made and end with the rig."""

    makes_copy = True

    def __init__(self, rig: Rig, source: Source) -> None:
        self.rig, self.source = rig, source
        self.port = next(rig.ports)
        self.folder = rig.folder / f"tool{self.port}"
        self.inbox = self.folder / "inbox"
        self.inbox.mkdir(parents=True)
        self.wire = rig.wires["ethernet"]
        self.servers: dict[str, list[int]] = {}
        self.options: list[str] = []

    @property
    def copy(self) -> Path:
        return self.inbox / self.source.path.name

    def prepare(self) -> None:
        """Runs before the clock starts."""

    def start(self) -> list[Process]:
        """The copy is complete when all these have ended."""
        raise NotImplementedError

    def check(self, processes: list[Process], run: Run) -> None:
        """Runs after the clock stops."""
        for process in processes:
            self.rig.output(process)

    def run(self, sample: bool = False, watchers: Sequence[Callable[[], None]] = (),
            patience: float = math.inf) -> Run:
        """Raises meter.CutOff after `patience` seconds."""
        self.prepare()
        memory = meter.Memory(self.servers) if sample else None
        spent = {end: meter.cpu_seconds(pids) for end, pids in self.servers.items()}
        wire_bytes, cpu = self.rig.wire_bytes(), meter.busy_seconds()
        processes = self.start()
        if memory:
            memory.groups["command"] = [processes[0].pid]
        for process in processes:
            meter.wait_exit(process, [*watchers, memory] if memory else watchers, patience)
            if process.returncode:
                break
        run = Run(time.time(), meter.busy_seconds() - cpu, self.rig.wire_bytes() - wire_bytes,
                  memory, {end: max(0, meter.cpu_seconds(self.servers[end]) - before)
                           for end, before in spent.items()})
        run.seconds -= self.rig.launched()
        if memory:
            memory.sample()
        self.check(processes, run)
        return run


class Fourwire(Tool):
    ROUTES = {"thunderbolt": "thunderbolt", "ethernet": "lan"}
    program = BUILD / "bin/fourwire"

    def __init__(self, rig: Rig, source: Source, wires: Sequence[str], get: bool = False,
                 share: Optional[Path] = None) -> None:
        super().__init__(rig, source)
        self._share = share or self.inbox
        self.a, self.b = rig.nodes(*wires, shared=source.path.parent if get else None,
                                   writable=self._share)
        self._get, self._folder = get, ""
        self.inbox = self.b.inbox
        self.inbox.mkdir(exist_ok=True)
        self.servers = {node.name: service_pids(node) for node in (self.a, self.b)}
        self._routes = {self.ROUTES[wire] for wire in wires}

    def replace_files(self, replaces: bool) -> None:
        """Old files lie in a share: in the inbox a peer may reuse only what it sent itself."""
        self.options = ["--overwrite"] if replaces else []
        self.inbox, self._folder = (self._share, "copies") if replaces else (self.b.inbox, "")

    def start(self) -> list[Process]:
        if self._get:
            return [self.rig.launch(self.rig.receiver, self.program, "--home", self.b.home, "get",
                                    "--json", *self.options,
                                    f"{self.a.name}:sources/{self.source.path.name}", self.inbox)]
        return [self.rig.launch(self.rig.sender, self.program, "--home", self.a.home, "send",
                                "--json", *self.options, self.source.path,
                                f"{self.b.name}:{self._folder}")]

    def check(self, processes: list[Process], run: Run) -> None:
        summary = json.loads(self.rig.output(processes[0]).splitlines()[-1])
        used = {route["kind"] for route in summary["routes"]}
        if used != self._routes:
            raise LabError(f"the job used {sorted(used)}, not {sorted(self._routes)}")
        if self.servers != {node.name: service_pids(node) for node in (self.a, self.b)}:
            raise LabError("a service restarted during the job")


class BareLoop(Tool):
    """bench/bare.c"""

    def _command(self, verb: str, file: Path) -> list[Word]:
        return [BUILD / "bench/bare", verb, self.wire.b.address, self.port, file]

    def prepare(self) -> None:
        self.port = next(self.rig.ports)
        self._server = self.rig.serve(self.rig.receiver, self.port,
                                      *self._command("receive", self.copy))
        self.servers = {"receiver": [self._server.pid]}

    def start(self) -> list[Process]:
        return [self.rig.launch(self.rig.sender, *self._command("send", self.source.path)),
                self._server]


class Iperf(Tool):
    makes_copy = False

    def __init__(self, rig: Rig, source: Source, wire: str = "ethernet") -> None:
        super().__init__(rig, source)
        self.wire = rig.wires[wire]

    def prepare(self) -> None:
        self.port = next(self.rig.ports)
        server = self.rig.serve(self.rig.receiver, self.port, "iperf3", "-s1", "-p", self.port)
        self.servers = {"receiver": [server.pid]}

    def start(self) -> list[Process]:
        return [self.rig.launch(self.rig.sender, "iperf3", "-c", self.wire.b.address, "-p",
                                self.port, "--zerocopy", "--json", "--bytes", self.source.size)]

    def check(self, processes: list[Process], run: Run) -> None:
        """Its own figure at the receiver stands: the clock would add its set-up."""
        rate = json.loads(self.rig.output(processes[0]))["end"]["sum_received"]["bits_per_second"]
        run.seconds = self.source.size * 8 / rate


class Rclone(Tool):
    """The receiver pulls, because rclone's HTTP server is read-only."""

    def __init__(self, rig: Rig, source: Source, protocol: str, tls: bool = False) -> None:
        super().__init__(rig, source)
        address = f"{self.wire.a.address}:{self.port}"
        self._rclone = peer_program("rclone")
        serve: list[Word] = [self._rclone, "serve", protocol, source.path.parent, "--addr", address,
                             "--buffer-size", "0"]
        self.options = [f"--{protocol}-url", f"{'https' if tls else 'http'}://{address}"]
        if tls:
            key, certificate = self.folder / "key.pem", self.folder / "certificate.pem"
            rig.sender.run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj",
                           "/CN=sender", "-addext", f"subjectAltName=IP:{self.wire.a.address}",
                           "-keyout", key, "-out", certificate)
            serve += ["--key", key, "--cert", certificate]
            self.options += ["--ca-cert", str(certificate), "--disable-http2"]
        if protocol == "webdav":
            # A listing that the server remembers would say nothing of what has changed.
            serve += ["--dir-cache-time", "100ms"]
        else:
            self.options += ["--no-check-dest", "--inplace"]
        if source.files > 1:
            at_once = "64" if isinstance(self.wire, LongWire) else "16"
            self.options += ["--transfers", at_once, "--checkers", at_once, "--http-no-head"]
        else:
            self.options += ["--multi-thread-cutoff", "64M",
                             "--multi-thread-write-buffer-size", "1M"]
        self._remote = f":{protocol}:{source.path.name}{'/' if source.path.is_dir() else ''}"
        self.servers = {"sender": [rig.serve(rig.sender, self.port, *serve).pid]}

    def start(self) -> list[Process]:
        return [self.rig.launch(self.rig.receiver, self._rclone, "copyto", *self.options,
                                self._remote, self.copy)]


class RsyncDaemon(Tool):
    def __init__(self, rig: Rig, source: Source, options: Sequence[str] = (),
                 inbox: Optional[Path] = None) -> None:
        super().__init__(rig, source)
        self.inbox = inbox or self.inbox
        self.options = list(options)
        config = self.folder / "rsyncd.conf"
        config.write_text(f"use chroot = no\nreverse lookup = no\nlog file = {self.folder}/log\n"
                          f"[inbox]\npath = {self.inbox}\nread only = no\n")
        server = rig.serve(rig.receiver, self.port, "rsync", "--daemon", "--no-detach",
                           f"--port={self.port}", f"--config={config}")
        self.servers = {"receiver": [server.pid]}

    def start(self) -> list[Process]:
        return [self.rig.launch(self.rig.sender, "rsync", "-a", *self.options, self.source.path,
                                f"rsync://{self.wire.b.address}:{self.port}/inbox/")]


class OverSsh(Tool):
    """AES-128-GCM is OpenSSH's fastest cipher, and X25519 its quickest key exchange."""

    def __init__(self, rig: Rig, source: Source, program: str) -> None:
        super().__init__(rig, source)
        key, known = self.folder / "key", self.folder / "known_hosts"
        rig.sender.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key, root=False)
        known.write_text(f"receiver {key.with_suffix('.pub').read_text()}")
        server, client = self.folder / "sshd_config", self.folder / "ssh_config"
        server.write_text(f"Port {self.port}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\n"
                          "StrictModes no\nPasswordAuthentication no\nPidFile none\n"
                          "Subsystem sftp internal-sftp\n")
        client.write_text(f"HostName {self.wire.b.address}\nPort {self.port}\nUser {USER}\n"
                          f"IdentityFile {key}\nUserKnownHostsFile {known}\nHostKeyAlias receiver\n"
                          "BatchMode yes\nCiphers aes128-gcm@openssh.com\n"
                          "KexAlgorithms curve25519-sha256\n")
        sshd = rig.serve(rig.receiver, self.port, need("sshd"), "-De", "-f", server)
        self.servers = {"receiver": [sshd.pid]}
        self._command = {"rsync": ["rsync", "-a", "-e", f"ssh -F {client}"],
                         "scp": ["scp", "-rp", "-F", str(client)]}[program]

    def start(self) -> list[Process]:
        return [self.rig.launch(self.rig.sender, *self._command, self.source.path,
                                f"receiver:{self.inbox}/")]


class TarThroughNc(Tool):
    def prepare(self) -> None:
        self.port = next(self.rig.ports)
        self._server = self.rig.serve(
            self.rig.receiver, self.port, "bash", "-o", "pipefail", "-c",
            'nc.openbsd -dnl "$0" | tar -b 128 -xf - -C "$1"', self.port, self.inbox)
        self.servers = {"receiver": [self._server.pid]}

    def start(self) -> list[Process]:
        client = self.rig.launch(
            self.rig.sender, "bash", "-o", "pipefail", "-c",
            'tar -b 128 -cf - -C "$0" "$1" | nc.openbsd -nN "$2" "$3"', self.source.path.parent,
            self.source.path.name, self.wire.b.address, self.port)
        return [client, self._server]


# By the name that --tools takes: a title, and how to make it.
TOOLS: dict[str, tuple[str, Callable[[Rig, Source], Tool]]] = {
    "plain": ("Fourwire, plain", partial(Fourwire, wires=["thunderbolt"])),
    "tls": ("Fourwire, TLS", partial(Fourwire, wires=["ethernet"])),
    "plain-get": ("Fourwire, plain `get`", partial(Fourwire, wires=["thunderbolt"], get=True)),
    "tls-get": ("Fourwire, TLS `get`", partial(Fourwire, wires=["ethernet"], get=True)),
    "iperf3": ("iperf3 (no files)", Iperf),
    "bare": ("bare verified loop", BareLoop),
    "rclone-http": ("rclone, HTTP", partial(Rclone, protocol="http")),
    "rclone-https": ("rclone, HTTPS", partial(Rclone, protocol="http", tls=True)),
    "rclone-webdav": ("rclone, WebDAV", partial(Rclone, protocol="webdav")),
    "rsync": ("rsync daemon", RsyncDaemon),
    "rsync-z": ("rsync daemon, `-z`", partial(RsyncDaemon, options=["-z"])),
    "rsync-fsync": ("rsync daemon, `--fsync`", partial(RsyncDaemon, options=["--fsync"])),
    "rsync-ssh": ("rsync over ssh", partial(OverSsh, program="rsync")),
    "scp": ("scp", partial(OverSsh, program="scp")),
    "tar": ("tar through nc", TarThroughNc),
}
