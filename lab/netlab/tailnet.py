"""A tailnet of real wireguard-go processes."""

import os
import shutil
import subprocess
from typing import Sequence

from .host import Host
from .machine import need_tun
from .util import need, wait_for
from .wire import End, Medium, Wire

INTERFACE = "tailscale0"
PORT = 41641


def find_program() -> str:
    """$WIREGUARD_GO, or the installed one."""
    need("wg")
    need_tun()
    # Some releases of the package name the program "wireguard".
    return need(os.environ.get("WIREGUARD_GO") or shutil.which("wireguard") or "wireguard-go")


class Tailnet(Medium):
    """Host number n, from 1, is 100.64.0.n and fd7a:115c:a1e0::n."""

    def __init__(self, underlay: Sequence[Wire]) -> None:
        """The `a` end of each wire is a member's way to the others."""
        self.underlay = underlay
        outer = [wire.a for wire in underlay]
        super().__init__([
            End(end.host, INTERFACE, [f"100.64.0.{n}/10", f"fd7a:115c:a1e0::{n}/48"], ipv6=False)
            for n, end in enumerate(outer, 1)])
        self.processes = [
            end.host.spawn(find_program(), "-f", INTERFACE, stdout=subprocess.DEVNULL,
                           stderr=subprocess.DEVNULL, env={"LOG_LEVEL": "silent"})
            for end in outer]
        secrets = [end.host.run("wg", "genkey").stdout for end in outer]
        keys = [outer[0].host.run("wg", "pubkey", input=secret).stdout for secret in secrets]
        for end, secret in zip(self.ends, secrets):
            config = f"[Interface]\nPrivateKey = {secret}ListenPort = {PORT}\n"
            for other, way, key in zip(self.ends, outer, keys):
                if other is not end:
                    allowed = ",".join(a.partition("/")[0] for a in other.addresses)
                    config += (f"[Peer]\nPublicKey = {key}AllowedIPs = {allowed}\n"
                               f"Endpoint = {way.address}:{PORT}\n")
            self._configure(end.host, config)
        self.plug()

    @staticmethod
    def _configure(host: Host, config: str) -> None:
        wait_for(lambda: not host.run("wg", "show", INTERFACE, check=False).returncode,
                 "wireguard-go to start")
        host.run("sh", "-c", f"cat > /run/wg.conf && wg setconf {INTERFACE} /run/wg.conf",
                 input=config)
        host.ip(f"link set {INTERFACE} mtu 1280")

    def plug(self) -> None:
        """Returns with every handshake done: two that cross would stall a tunnel for 5 s."""
        super().plug()
        for n, end in enumerate(self.ends):
            for other in self.ends[n + 1:]:
                wait_for(lambda: self._answers(end, other), "the tunnel")

    @staticmethod
    def _answers(end: End, other: End) -> bool:
        with end.host.socket() as probe:
            probe.settimeout(1)
            try:
                probe.connect((other.address, 9))
            except OSError as error:
                return isinstance(error, ConnectionRefusedError)
        return True
