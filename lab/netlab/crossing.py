"""Two mesh nodes on either side of a router that can filter, and narrow the path."""

from .mesh import Mesh

NETWORKS = {4: ("198.51.100.", "203.0.113."), 6: ("2001:db8:1::", "2001:db8:2::")}


class Crossing:
    """Nothing but the mesh crosses, since the gateway serves no public caller."""

    def __init__(self, mesh: Mesh, family: int = 4, *, laptop: str = "", nas: str = "") -> None:
        """`laptop` and `nas` are lines for their [mesh] sections. They are paired, and not up."""
        networks, length = NETWORKS[family], 64 if family == 6 else 24
        self.home = f"{networks[1]}2"  # the NAS's address
        endpoint = f"[{self.home}]" if family == 6 else self.home
        self.laptop = mesh.node("laptop", laptop)
        self.nas = mesh.node("nas", f"endpoint = {endpoint}\n{nas}")
        self.router = mesh.lab.host("router")
        self.wires = []
        for node, network in zip((self.laptop, self.nas), networks):
            ends = [f"{network}1/{length}"], [f"{network}2/{length}"]
            self.wires.append(mesh.lab.wire(self.router, node.host, addresses=ends))
            node.host.ip(f"route add default via {network}1")
        self.router.sysctl(f"net.ipv{family}.conf.all.forwarding", 1)
        mesh.pair(self.laptop, self.nas)

    def _replace(self, table: str, chains: str) -> None:
        self.router.nft(f"table inet {table} {{}}\ndelete table inet {table}\n"
                        f"table inet {table} {{\n{chains}\n}}")

    def filter(self, rules: str) -> None:
        """Replaces the nftables rules for what the router forwards."""
        self._replace("path", f"chain crossing {{ type filter hook forward priority 0\n{rules}\n}}")

    def narrow(self, mtu: int) -> None:
        """The router passes no larger packet and no fragment, and sends no ICMP error."""
        self._replace("narrow", """
            chain arriving { type filter hook prerouting priority -500
                ip frag-off & 0x3fff != 0 drop
                exthdr frag exists drop
            }
            chain own { type filter hook output priority 0
                icmp type destination-unreachable drop
                icmpv6 type packet-too-big drop
            }""")
        self.router.ip(*(f"route replace {wire.b.address} dev {wire.a.interface} mtu lock {mtu}"
                         for wire in self.wires))
        # The router would cut up an IPv4 packet that allows it, so the fragments end at the nodes.
        for node in (self.laptop, self.nas):
            node.host.nft("""table inet narrow { chain arriving {
                type filter hook prerouting priority -500; ip frag-off & 0x3fff != 0 drop
            }; }""")
