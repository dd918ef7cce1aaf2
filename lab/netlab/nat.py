"""An internet with homes on it, each behind routers that filter and translate with nftables."""

from dataclasses import dataclass
from typing import Optional

from .host import Host
from .mesh import Mesh
from .node import Node
from .util import need, wait_for

# What a router does with what leaves: "keeps" keeps the source port where it can, "random" never
# does, and "blocked" keeps it but passes no UDP. "firewall" has only IPv6, and translates nothing.
# "lax" keeps ports, but has no firewall of its own, so what comes unasked takes up a port.
ROUTER_KINDS = ("keeps", "random", "blocked", "firewall", "lax")
INSIDE, OUTSIDE = "eth0", "eth1"


@dataclass
class Router:
    host: Host
    lan: Host  # a switch
    subnet: str  # the first three bytes of its addresses, or with IPv6 the first four groups
    address: str  # outside
    hosts: int = 1

    def forget(self) -> None:
        """Drops every mapping, as a restart or a timeout does."""
        need("conntrack")
        self.host.run("conntrack", "-F")

    def renumber(self) -> None:
        """The next public address, as some providers give each night."""
        network, _, last = self.address.rpartition(".")
        old, self.address = self.address, f"{network}.{int(last) + 1}"
        self.host.ip(f"addr del {old}/29 dev {OUTSIDE}",
                     f"addr add {self.address}/29 dev {OUTSIDE}",
                     f"route replace default via {network}.{int(last) // 8 * 8 + 1}")
        self.forget()


class Internet:
    """One core router. Nothing is on a link with anything else, and no route leads out."""

    def __init__(self, mesh: Mesh, network: str = "203.0.113") -> None:
        """`network` is the /24 that the public IPv4 addresses come from."""
        self.mesh, self.lab, self._network = mesh, mesh.lab, network
        self.core = self.lab.host("internet")
        self.core.sysctl("net.ipv4.ip_forward", 1)
        self.core.sysctl("net.ipv6.conf.all.forwarding", 1)
        self.core.ip("route add blackhole default", "route add blackhole ::/0")
        self._lines = self._homes = 0

    def connect(self, host: Host) -> str:
        """Gives a host public addresses of both families, and returns the IPv4 one."""
        self._lines += 1
        four = [f"{self._network}.{8 * self._lines + end}" for end in (1, 2)]
        six = [f"2001:db8:0:{self._lines}::{end}" for end in (1, 2)]
        self.lab.wire(self.core, host,
                      addresses=[[f"{a}/29", f"{b}/64"] for a, b in zip(four, six)])
        host.ip(f"route add default via {four[0]}", f"route add ::/0 via {six[0]}")
        return four[1]

    def public(self, name: str, mesh: str = "") -> Node:
        node = self.mesh.node(name, mesh)
        self.connect(node.host)
        return node

    def router(self, kind: str, behind: Optional[Router] = None) -> Router:
        """Like a home router, it lets in only replies and forwarded ports."""
        assert kind in ROUTER_KINDS
        self._homes += 1
        box, lan = self.lab.host(f"router{self._homes}"), self.lab.switch()
        ipv6 = kind == "firewall"
        subnet = f"2001:db8:1:{self._homes}" if ipv6 else f"192.168.{self._homes}"
        self.lab.attach(box, lan, "ethernet", f"{subnet}::1/64" if ipv6 else f"{subnet}.1/24",
                        ipv6=ipv6)
        router = Router(box, lan, subnet, self.join(box, behind) if behind else self.connect(box))
        box.sysctl("net.ipv6.conf.all.forwarding" if ipv6 else "net.ipv4.ip_forward", 1)
        if ipv6:
            self.core.ip(f"route add {subnet}::/64 via 2001:db8:0:{self._lines}::2")
        box.nft(f"""table inet filter {{
            chain miniupnpd {{ }}
            chain prerouting_miniupnpd {{ }}
            chain postrouting_miniupnpd {{ }}
            chain arriving {{ type nat hook prerouting priority -100; jump prerouting_miniupnpd; }}
            chain leaving {{
                type nat hook postrouting priority 100; jump postrouting_miniupnpd
                meta nfproto ipv4 oifname {OUTSIDE} masquerade {"random" * (kind == "random")}
            }}
            chain crossing {{
                type filter hook forward priority 0
                {"meta l4proto udp drop" * (kind == "blocked")}
                iifname {OUTSIDE} ct state new ct status & dnat == 0 drop
            }}
            chain own {{
                type filter hook input priority 0
                iifname {OUTSIDE} meta l4proto != icmpv6 {"accept" if kind == "lax" else "drop"}
            }}
        }}""")
        return router

    def join(self, host: Host, router: Router, kind: str = "ethernet") -> str:
        """Plugs a host into a router's network, and returns its address."""
        router.hosts += 1
        ipv6 = ":" in router.subnet
        start = router.subnet + ("::" if ipv6 else ".")
        self.lab.attach(host, router.lan, kind, f"{start}{router.hosts}/{64 if ipv6 else 24}",
                        ipv6=ipv6)
        host.ip(f"route replace {'::/0' if ipv6 else 'default'} via {start}1")
        return f"{start}{router.hosts}"

    def home(self, name: str, router: Router, mesh: str = "") -> Node:
        node = self.mesh.node(name, mesh)
        self.join(node.host, router)
        return node

    def site(self, name: str, kinds: str, mesh: str = "") -> tuple[Node, Router]:
        """A node behind routers such as "random keeps", outermost first; and the outermost."""
        routers: list[Router] = []
        for kind in kinds.split():
            routers.append(self.router(kind, routers[-1] if routers else None))
        return self.home(name, routers[-1], mesh), routers[0]

    def serve_mappings(self, router: Router, natpmp: bool = True, upnp: bool = True,
                       allow: bool = True) -> None:
        """Starts miniupnpd there. With `natpmp` it speaks PCP too."""
        config = self.lab.folder / f"{router.host.name}.conf"
        config.write_text(f"""ext_ifname={OUTSIDE}
listening_ip={INSIDE}
enable_natpmp={"yes" if natpmp else "no"}
enable_upnp={"yes" if upnp else "no"}
ipv6_disable=yes
secure_mode=yes
uuid=00000000-0000-4000-8000-000000000001
{"allow" if allow else "deny"} 1024-65535 {router.subnet}.0/24 1024-65535
deny 0-65535 0.0.0.0/0 0-65535
""")
        with config.with_suffix(".log").open("wb") as log:
            router.host.spawn(need("miniupnpd"), "-d", "-f", config, "-P", "/run/miniupnpd.pid",
                              stdout=log, stderr=log)
        port = ":5351" if natpmp else ":1900"
        wait_for(lambda: port in router.host.run("ss", "-lnu").stdout, "miniupnpd")
