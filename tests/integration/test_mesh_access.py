"""Whose addresses a host takes, and whom it hears, when the mesh is wider than its own peers."""

import socket

from netlab import wait_for
from netlab.mesh import INTERFACE
from netlab.util import family_of


def routes(node):
    """Whether its host takes each route that the mesh has selected."""
    return {route["to"]: route["installed"] for route in node.json("mesh", "routes")["routes"]
            if route["selected"]}


def hears(listener, address, sender, source):
    """Whether a datagram arrives. This needs no way back, as a ping would."""
    with listener.socket(family_of(address), socket.SOCK_DGRAM) as ear, \
            sender.socket(family_of(address), socket.SOCK_DGRAM) as mouth:
        ear.bind((address, 0))
        ear.settimeout(0.1)
        mouth.bind((source, 0))
        for _ in range(5):
            mouth.sendto(b"hello", ear.getsockname())
            try:
                return ear.recv(10) == b"hello"
            except TimeoutError:
                pass
    return False


def chain(mesh, desk_lines, far_lines, far_config=""):
    """desk - hub - far, where hub is paired with both."""
    desk, hub = mesh.node("desk", desk_lines), mesh.node("hub")
    far = mesh.node("far", far_lines, far_config)
    for end in desk, far:
        mesh.link(end, hub)
    for end in desk, far:
        mesh.pair(end, hub)
    return desk, hub, far


def test_a_claimed_address_is_taken_only_from_a_peer_and_in_our_ranges(mesh):
    desk, hub, far = chain(mesh, "address = 10.9.0.1", "address = 198.18.0.3")
    mesh.up(desk, hub, far, only=["mesh"])

    def check(address, taken):
        wait_for(lambda: routes(desk).get(f"{address}/32") == taken, f"{address} to be {taken}")
        assert (mesh.device_for(desk, address) == INTERFACE) == taken

    check("198.18.0.3", False)
    for address, taken in [("10.9.0.2", True), ("10.9.1.2", False), ("198.19.7.7", True),
                           ("10.50.0.53", False)]:
        hub.configure(f"[mesh]\naddress = {address}")
        hub.reload()
        check(address, taken)
    desk.configure("[mesh]\naccept_routes = true")
    desk.reload()
    check("10.50.0.53", True)
    check("198.18.0.3", True)


def test_the_host_hears_a_relayed_node_only_while_they_are_paired(mesh):
    desk, hub, far = chain(mesh, "address = 198.18.0.1\nannounce = 192.0.2.0/24\nexit = true",
                           "address = 198.18.0.3\naccept_routes = true",
                           "[policy p]\nto = 203.0.113.0/24\nexit = desk")
    desk.host.ip("addr add 192.0.2.1/32 dev lo", "addr add 203.0.113.1/32 dev lo")
    far.trust(desk)
    mesh.up(desk, hub, far, only=["mesh"])
    ways = [(mesh.address(desk), mesh.address(far)),
            *[(to, "198.18.0.3") for to in ("198.18.0.1", "192.0.2.1", "203.0.113.1")]]

    def heard():
        return [hears(desk.host, to, far.host, source) for to, source in ways]

    wait_for(lambda: len(routes(far)) == 4 == len(routes(desk)), "the routes")
    assert not any(heard())
    assert far.json("mesh", "trace", "desk", code=3)["problem"].startswith("desk refuses it")
    desk.trust(far)
    wait_for(lambda: all(heard()), "the new peer to be heard")
    desk.run("peer", "remove", "far")
    wait_for(lambda: not mesh.peer(desk, far), "the peer to go")
    assert not any(heard())

    desk.configure("[mesh]\naccept_routes = true")
    desk.reload()
    wait_for(lambda: heard() == [False, True, True, True], "the accepted route to be heard")


def test_an_exit_sends_a_claimed_address_to_its_real_host(mesh):
    desk, hub, far = chain(mesh, "address = 198.18.0.1", "address = 10.50.0.53")
    desk.configure("[policy p]\nto = 10.50.0.0/24\nexit = hub")
    hub.configure("[mesh]\nexit = true")
    hub.host.ip("addr add 10.50.0.53/32 dev lo")
    mesh.up(desk, hub, far, only=["mesh"])
    wait_for(lambda: {"10.50.0.53/32", "198.18.0.1/32"} <= set(routes(hub)), "the claims")
    wait_for(lambda: hears(hub.host, "10.50.0.53", desk.host, "198.18.0.1"), "the real host")
    mesh.wait_ping(desk, "10.50.0.53")
