"""BIRD and babeld, behind strongSwan, as neighbours: far - near - (60 ms) - edge."""

import pytest

from netlab import LabError, wait_for
from netlab.babel import Babeld, Bird
from netlab.strongswan import INTERFACE, StrongSwan

PATIENCE = 120
RTT_MS = 60
EDGE_IPV4, EDGE_IPV6 = "192.0.2.1", "2001:db8:e::1"
THEIRS = [("2001:db8:e::/48", ""), ("2001:db8:f::/48", "2001:db8:a::/48"),
          ("2001:db8:e:1::/64", ""), ("192.0.2.0/24", "")]
OURS = [("198.51.100.0/24", ""), ("2001:db8:a::/48", ""), ("2001:db8:b::/48", "2001:db8:e::/48")]
# Babel packets that begin with an Acknowledgment, which would time the link as well.
NO_ACKS = """table ip6 no_acks { chain leaving {
    type filter hook output priority 0; udp dport 6696 @th,96,8 3 drop
}; }"""


def announce_line(prefixes):
    return "announce = " + ", ".join(f"{to} from {source}" if source else to
                                     for to, source in prefixes)


def table(node, via):
    return {(route["to"], route["from"] or ""): route["metric"]
            for route in node.json("mesh", "routes", code=None).get("routes", [])
            if route["selected"] and route["source"] == "babel" and route["via"] == via}


class Network:
    def __init__(self, mesh, kind):
        self.mesh, lab = mesh, mesh.lab
        self.edge = StrongSwan(lab, lab.host("edge"))
        host = lab.host("near")
        wire = lab.long_wire(host, self.edge.host, RTT_MS)
        self.near = mesh.node(host, config=self.edge.router_section(wire.b.address))
        self.far = mesh.node("far", "accept_routes = true\naddress = 10.9.0.2")
        mesh.link(self.near, self.far)
        mesh.pair(self.near, self.far)
        self.edge.start().accept(self.near)
        self.edge.host.ip(f"addr add {EDGE_IPV4}/32 dev lo", f"addr add {EDGE_IPV6}/128 dev lo")
        self.router = kind(self.edge.host, INTERFACE, self.edge.folder)
        self.ours = []

    def announce(self, ours, theirs):
        self.ours = ours
        self.far.configure(f"[mesh]\n{announce_line(ours)}")
        self.far.reload()
        self.router.announce(theirs)

    def differences(self):
        """Each table against what was announced, and each metric against the links' costs.

        The router's cost moves with each sample, so its metrics are compared with each other.
        """
        near, far = ((self.mesh.address(node).replace("::1", "::/64"), "")
                     for node in (self.near, self.far))
        back = self.mesh.peer(self.near, "edge")
        if not back:
            return ["no mesh"]
        theirs, at_far = self.router.routes(), table(self.far, "near")
        pairs = [(set(theirs), {near, far, ("10.9.0.2/32", ""), *self.ours}),
                 ({to for to in theirs if theirs[to] < theirs.get(near, 0) + 96}, {near}),
                 (table(self.near, "edge"), dict.fromkeys(self.router.announced, back["cost"])),
                 (set(at_far), {near, *self.router.announced})]
        return [pair for pair in pairs if pair[0] != pair[1]]

    def wait_agreement(self):
        try:
            wait_for(lambda: not self.differences(), "the tables to match", PATIENCE, every=0.4)
        except LabError:
            assert not self.differences()

    def wait_traffic(self):
        self.mesh.wait_ping(self.far, EDGE_IPV6, sender=self.mesh.address(self.far))
        self.mesh.wait_ping(self.edge.host, "10.9.0.2", sender=EDGE_IPV4)

    def round_trips(self):
        return (self.mesh.peer(self.near, "edge")["tunnel_rtt_ms"] or 0,
                (self.router.neighbour() or (0, 0))[1])


@pytest.mark.parametrize("kind", [Bird, Babeld], ids=["bird", "babeld"])
def test_round_trips_and_tables_agree_through_announcement_retraction_and_restart(mesh, kind):
    network = Network(mesh, kind)
    network.edge.host.nft(NO_ACKS)
    mesh.up(network.near, network.far, only=["mesh"])
    network.edge.wait_up()
    network.router.start()
    # The bound above tells a round trip from the seconds between Hellos; no load comes near it.
    wait_for(lambda: all(RTT_MS - 1 <= rtt < 1000 for rtt in network.round_trips()),
             "both round trips, by timestamps", PATIENCE, every=0.4)
    network.edge.host.nft("delete table ip6 no_acks")

    network.announce(OURS, THEIRS)
    network.wait_agreement()
    network.wait_traffic()

    network.announce(OURS[:1], THEIRS[2:3])
    network.wait_agreement()

    # Each comes back with other routes than it left with, so a stale table cannot pass.
    network.router.crash()
    network.router.announce(THEIRS[:2] + THEIRS[3:])
    network.router.start()
    network.wait_agreement()

    network.near.kill("mesh")
    network.announce(OURS[1:], network.router.announced)
    network.wait_agreement()
    network.wait_traffic()
