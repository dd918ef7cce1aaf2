"""Nodes that run the mesh, and the networks that it has to cross."""

import base64
import hashlib
import ipaddress
import json
from itertools import permutations
from typing import TYPE_CHECKING, Any, Optional, Sequence, Union

from .capture import Capture
from .host import Host
from .machine import need_tun
from .node import SERVICES, Node
from .ping import Pinger
from .util import LabError, Word, need, wait_for
from .wire import Wire

if TYPE_CHECKING:
    from .lab import Lab

INTERFACE = "fourwire0"
PORT = 13000
ALL_SERVICES = (*SERVICES, "mesh")
# The host's root, stripped of every capability but the one that the mesh asks for.
ONLY_NET_ADMIN: list[Word] = ["setpriv", "--bounding-set=-all,+net_admin", "--inh-caps=-all"]


class Mesh:
    def __init__(self, lab: "Lab") -> None:
        need("setpriv")
        need_tun()
        self.lab = lab
        self._addresses: dict[Node, str] = {}

    def node(self, host: Union[Host, str], mesh: str = "", config: str = "") -> Node:
        """A node that is not yet up, on a host or on a new one of that name.

        `mesh` is lines for its [mesh] section, and `config` is further sections.
        """
        host = self.lab.host(host) if isinstance(host, str) else host
        node = self.lab.node(host, config=f"[mesh]\nenabled = true\n{mesh}\n{config}", root=True)
        node.wrapper = ONLY_NET_ADMIN
        return node

    def link(self, a: Node, b: Node) -> Wire:
        """An Ethernet wire. Make every wire before pair(), as cards carry the addresses."""
        return self.lab.wire(a.host, b.host)

    def pair(self, *nodes: Node) -> None:
        """Pairs each with each."""
        cards = {node: node.card() for node in nodes}
        for node, other in permutations(nodes, 2):
            node.run("peer", "add", cards[other])

    def steered_line(self) -> tuple[Node, Node, Node]:
        """Three running meshes in a row. A policy of the first leads through the others."""
        a = self.node("a", config="[policy far]\nto = 192.0.2.0/24\nvia = b\nexit = c")
        b, c = self.node("b"), self.node("c")
        self.link(a, b)
        self.link(b, c)
        self.pair(a, b, c)
        self.up(a, b, c, only=["mesh"])
        return a, b, c

    def up(self, *nodes: Node, only: Sequence[str] = ALL_SERVICES) -> None:
        """Starts them side by side. only=["mesh"] is enough for tunnels to the cards' addresses."""
        without = [f"--without={service}" for service in ALL_SERVICES if service not in only]
        for starting in [node.start("up", "--detach", *without) for node in nodes]:
            starting.wait()

    def address(self, node: Node) -> str:
        """Its overlay address, worked out from its key; the node need not be up."""
        if node not in self._addresses:
            key = base64.b64decode("".join(node.run("mesh", "key").out.splitlines()[1:-1]))[-32:]
            packed = b"\xfd\xf4" + hashlib.sha256(key).digest()[:6] + (1).to_bytes(8, "big")
            self._addresses[node] = str(ipaddress.IPv6Address(packed))
        return self._addresses[node]

    def peer(self, node: Node, other: Union[Node, str]) -> Any:
        """The entry for a peer or a router in `mesh status`; None if there is none, or no mesh."""
        name = other if isinstance(other, str) else other.name
        peers = node.json("mesh", "status", code=None).get("peers", [])
        return next((peer for peer in peers if peer["name"] == name), None)

    def wait(self, node: Node, other: Union[Node, str], timeout: float = 30, **fields: Any) -> Any:
        """Waits until that entry has these fields, as in via="b"; by default, until it is up."""
        wanted = fields or {"state": "up"}

        def check() -> Any:
            peer = self.peer(node, other)
            return peer if peer and all(peer[key] == wanted[key] for key in wanted) else None
        name = other if isinstance(other, str) else other.name
        return wait_for(check, f"{node.name} to see {name} with {wanted}", timeout, every=0.1)

    def ping(self, source: Union[Node, Host], target: Union[Node, str], *, size: int = 56,
             sender: Optional[str] = None, timeout: float = 1) -> Optional[float]:
        """Seconds until an echo of `size` bytes of data is answered, or None.

        `target` is a node, for its overlay address, or any address. `sender` is the source
        address. A request is sent every 0.1 s until one is answered.
        """
        host = source.host if isinstance(source, Node) else source
        address = target if isinstance(target, str) else self.address(target)
        with Pinger(host, address, sender) as pinger:
            return pinger.first_answer(size, timeout)

    def wait_ping(self, source: Union[Node, Host], target: Union[Node, str], *, size: int = 56,
                  sender: Optional[str] = None, timeout: float = 30) -> None:
        if not self.ping(source, target, size=size, sender=sender, timeout=timeout):
            name = target if isinstance(target, str) else target.name
            raise LabError(f"waited {timeout} s for {source.name} to reach {name}")

    def device_for(self, node: Node, address: str, *selectors: str) -> Optional[str]:
        """The interface by which its host would send to an address; None if it is unreachable."""
        shown = node.host.run("ip", "-j", "route", "get", address, *selectors, check=False).stdout
        return str(json.loads(shown)[0]["dev"]) if shown else None

    def capture(self, node: Node) -> Capture:
        """What crosses its TUN."""
        return Capture(node.host, INTERFACE)

    def plug(self, host: Host, internet: Host, address: str) -> Wire:
        """Puts a host on a lab.switch() at a public address, such as 203.0.113.1/24.

        The gateway serves no public caller, so nothing but the mesh crosses it.
        """
        return self.lab.attach(host, internet, "ethernet", address, ipv6=False)

    def behind_nat(self, host: Host, internet: Host, address: str,
                   forward: Optional[int] = None) -> Host:
        """Gives a host a default route through a new box, which is returned.

        The box has `address` on its eth1, picks ports at random, and lets in only replies, and
        the UDP port `forward`.
        """
        box = self.lab.host(f"{host.name}-nat")
        inside = self.lab.wire(box, host, ipv6=False)
        outside = self.plug(box, internet, address).interface
        host.ip(f"route add default via {inside.a.address}")
        box.sysctl("net.ipv4.ip_forward", 1)
        opening = (f"iifname {outside} udp dport {forward} dnat to {inside.b.address}"
                   if forward else "")
        box.nft(f"""table ip box {{
            chain arriving {{ type nat hook prerouting priority -100; {opening}
            }}
            chain leaving {{
                type nat hook postrouting priority 100; oifname {outside} masquerade random
            }}
            chain crossing {{
                type filter hook forward priority 0
                iifname {outside} ct state new ct status & dnat == 0 drop
            }}
            chain own {{ type filter hook input priority 0; iifname {outside} drop; }}
        }}""")
        return box
