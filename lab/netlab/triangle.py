"""Three mesh nodes on long wires, for routing by latency."""

from .delay import LongWire
from .mesh import Mesh
from .node import Node
from .util import wait_for


def public_wire(mesh: Mesh, a: Node, b: Node, number: int, rtt_ms: float) -> LongWire:
    """Its addresses are public, so only the mesh crosses it. `number` is below 64."""
    addresses = [[f"203.0.113.{4 * number + end}/30"] for end in (1, 2)]
    return mesh.lab.long_wire(a.host, b.host, rtt_ms, addresses=addresses, ipv6=False)


class Triangle:
    """`desk` and `nas` are 265 ms apart, and each is 40 ms from `relay`. None is up yet."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self.desk, self.nas, self.relay = (mesh.node(name) for name in ("desk", "nas", "relay"))
        self.direct = public_wire(mesh, self.desk, self.nas, 0, 265)
        self.near = public_wire(mesh, self.desk, self.relay, 1, 40)
        self.far = public_wire(mesh, self.relay, self.nas, 2, 40)
        mesh.pair(self.desk, self.nas, self.relay)

    def path(self) -> str:
        """How desk and nas reach each other: "direct", "relay", or "" unless both do the same."""
        there, back = (self.mesh.peer(a, b) or {}
                       for a, b in ((self.desk, self.nas), (self.nas, self.desk)))
        return {("nas", "desk"): "direct", ("relay", "relay"): "relay"}.get(
            (there.get("via", ""), back.get("via", "")), "")

    def wait(self, path: str, timeout: float = 120) -> None:
        wait_for(lambda: self.path() == path, f"the path to be {path}", timeout, every=0.1)
