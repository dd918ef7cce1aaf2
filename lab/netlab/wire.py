"""A wire: a veth pair whose ends carry a port title."""

from dataclasses import dataclass
from typing import Optional, Sequence

from .capture import Capture
from .host import Host
from .util import wait_for

TITLES = {"thunderbolt": "Thunderbolt Bridge", "ethernet": "Ethernet", "wifi": "Wi-Fi"}
STEMS = {"thunderbolt": "tb", "ethernet": "eth", "wifi": "wlan"}


@dataclass
class End:
    host: Host
    interface: str
    addresses: Sequence[str] = ()  # as ADDRESS/PREFIX
    title: str = ""
    ipv6: bool = True  # it gets a link-local address
    bridge: str = ""

    @property
    def address(self) -> str:
        """The first address, without its prefix."""
        return self.addresses[0].partition("/")[0]

    @property
    def link_local(self) -> Optional[str]:
        shown = self.host.interface(self.interface)["addr_info"]
        return next((str(a["local"]) for a in shown if a["local"].startswith("fe80:")), None)

    def bring_up(self) -> None:
        name = self.interface
        lines = [f'link set {name} alias "{self.title}"'] if self.title else []
        lines += [] if self.ipv6 else [f"link set {name} addrgenmode none"]
        lines += [f"link set {name} master {self.bridge}"] if self.bridge else []
        lines += [f"addr replace {address} dev {name}" for address in self.addresses]
        self.host.ip(*lines, f"link set {name} up")

    def is_ready(self) -> bool:
        shown = self.host.interface(self.interface)
        has_link_local = any(a["local"].startswith("fe80:") for a in shown["addr_info"])
        # A tap's state stays unknown.
        return shown["operstate"] in ("UP", "UNKNOWN") and (has_link_local or not self.ipv6)


class Medium:
    """What can be done to anything that joins interfaces. `a` and `b` are the first two ends."""

    def __init__(self, ends: Sequence[End]) -> None:
        self.ends = list(ends)
        self.a, self.b = ends[:2]
        self.interface = self.a.interface
        self._earlier = (0, 0)

    def counters(self) -> tuple[int, int]:
        """Bytes that `a` has received and sent, across replugging."""
        received, sent = self.a.host.counters(self.a.interface)
        return self._earlier[0] + received, self._earlier[1] + sent

    def bytes(self) -> int:
        """Both ways together."""
        return sum(self.counters())

    def capture(self) -> Capture:
        return Capture(self.a.host, self.a.interface)

    def shape(self, mbit: Optional[float]) -> None:
        """Limits each direction's rate; None lifts the limit."""
        queue = ["pfifo"]
        if mbit:
            burst = min(max(int(mbit * 500), 16 << 10), 1 << 20)
            queue = ["tbf", "rate", f"{mbit}mbit", "burst", str(burst), "latency", "20ms"]
        for end in self.ends:
            end.host.run("tc", "qdisc", "replace", "dev", end.interface, "root", *queue)

    def cut(self, percent: int = 100) -> None:
        """Drops packets silently: the link stays up, and no sender gets an error."""
        some = f"numgen random mod 100 < {percent}" if percent < 100 else ""
        for end in self.ends:
            end.host.nft(f"""table inet cut_{end.interface} {{
                chain arriving {{
                    type filter hook prerouting priority -300
                    iifname "{end.interface}" {some} drop
                }}
            }}""")

    def mend(self) -> None:
        for end in self.ends:
            end.host.nft(f"delete table inet cut_{end.interface}")

    def unplug(self) -> None:
        for end in self.ends:
            end.host.ip(f"link set {end.interface} down")

    def plug(self) -> None:
        for end in self.ends:
            end.bring_up()


class Wire(Medium):
    def __init__(self, a: End, b: End) -> None:
        super().__init__([a, b])
        self._exists = False
        self.plug()

    def _create(self) -> None:
        self.a.host.ip(f"link add {self.a.interface} type veth "
                       f"peer name {self.b.interface} netns {self.b.host.pid}")

    def plug(self) -> None:
        """Returns when both ends can be used. It applies the ends' fields as they are now."""
        if not self._exists:
            self._create()
            self._exists = True
        super().plug()
        wait_for(lambda: all(end.is_ready() for end in self.ends), f"{self.interface} to come up")

    def remove(self) -> None:
        """Unplugs as Thunderbolt does: the interfaces go, and plug() makes new ones, unshaped."""
        self._earlier = self.counters()
        self.a.host.ip(f"link delete {self.a.interface}")
        self._exists = False
