"""Nodes behind NATs find a direct path, and a tunnel takes a better link when one appears.

tests/interop/test_nat_table.py has every pair of NATs.
"""

import socket
import threading

import pytest

from netlab import wait_for
from netlab.nat import Internet
from sending import by_link, send
from trees import MiB, assert_same, make_file


class Stream:
    """Numbered datagrams across the mesh, 200 a second, until it is closed."""

    def __init__(self, mesh, source, target):
        self._out, self._in = (node.host.socket(socket.AF_INET6, socket.SOCK_DGRAM)
                               for node in (source, target))
        self._in.bind((mesh.address(target), 9000))
        self._in.settimeout(2)
        self._out.connect((mesh.address(target), 9000))
        self.sent, self.received, self._stop = 0, set(), threading.Event()
        self._threads = [threading.Thread(target=work) for work in (self._send, self._receive)]
        for thread in self._threads:
            thread.start()

    def _send(self):
        while not self._stop.wait(0.005):
            self._out.send(b"%d" % self.sent)
            self.sent += 1
        self._out.send(b"end")

    def _receive(self):
        while (data := self._in.recv(100)) != b"end":
            self.received.add(int(data))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        goal = self.sent + 50
        wait_for(lambda: self.sent >= goal, "more datagrams")
        self._stop.set()
        for thread in self._threads:
            thread.join()
        self._out.close()
        self._in.close()

    def lost(self):
        return sorted(set(range(self.sent)) - self.received)


@pytest.fixture
def internet(mesh):
    return Internet(mesh)


def test_relayed_nodes_go_direct_and_lose_nothing(mesh, internet):
    (laptop, cafe), (nas, home) = internet.site("laptop", "keeps"), internet.site(
        "nas", "keeps", "punch = no")
    hub = internet.public("hub")
    mesh.pair(laptop, nas, hub)
    mesh.up(laptop, nas, hub)
    peer = mesh.wait(laptop, nas, way="relayed", direct_problem="hole punching is off on nas")
    assert "punch = no" in peer["direct_advice"]
    assert mesh.wait(nas, laptop, way="relayed")["direct_problem"].endswith("off on this node")
    laptop.wait_route(nas, "mesh")
    for command in ["mesh", "status"], ["route", "nas"], ["doctor", "nas"]:
        text = " ".join(laptop.run(*command, code=None).out.split())
        assert "hub" in text and peer["direct_problem"] in text and "punch = no" in text, text
    assert laptop.route(nas)["mesh"]["direct_problem"] == peer["direct_problem"]
    status = laptop.json("mesh", "status")
    assert (status["nat"], status["outside"]) == ("keeps_ports", [f"{cafe.address}:13000"])

    with Stream(mesh, laptop, nas) as there, Stream(mesh, nas, laptop) as back:
        nas.configure("[mesh]\npunch = yes")
        nas.reload()
        peer = mesh.wait(laptop, nas, way="punched")
        mesh.wait(nas, laptop, way="punched")
    assert (there.lost(), back.lost()) == ([], [])
    assert (peer["endpoint"], peer["direct_problem"]) == (f"{home.address}:13000", "")

    hub.down()
    source = make_file(laptop.files / "film", MiB)
    assert list(by_link(send(laptop, source))) == ["mesh"]
    assert_same(source, nas.inbox / "film")


def test_a_random_port_is_found_though_the_mesh_has_the_default_route(mesh, internet):
    laptop, _ = internet.site("laptop", "random", "accept_routes = yes\naddress = 198.18.0.1")
    nas, _ = internet.site("nas", "keeps")
    hub = internet.public("hub", "exit = yes\nannounce = default\naddress = 198.18.0.3")
    mesh.pair(laptop, nas, hub)
    mesh.up(laptop, nas, hub, only=["mesh"])
    mesh.wait(laptop, nas, timeout=60, way="punched")
    assert mesh.device_for(laptop, "192.0.2.1") == "fourwire0"
    mesh.wait(nas, laptop, way="punched")
    mesh.wait_ping(laptop, nas, size=4000)

    def ports():
        return {line.split()[3] for line in laptop.host.run("ss", "-Hanu").stdout.splitlines()}
    wait_for(lambda: len([port for port in ports() if ":6" in port]) == 1, "the others to close")


def test_a_tunnel_moves_to_a_cable_and_loses_nothing(mesh):
    desk, nas = mesh.node("desk"), mesh.node("nas")
    mesh.lab.wire(desk.host, nas.host, "wifi")
    mesh.pair(desk, nas)
    mesh.up(desk, nas, only=["mesh"])
    mesh.wait_ping(desk, nas)
    mesh.wait_ping(nas, desk)
    with Stream(mesh, desk, nas) as there, Stream(mesh, nas, desk) as back:
        sessions = mesh.peer(desk, nas)["sessions"]
        cable = mesh.link(desk, nas)
        peer = mesh.wait(desk, nas, endpoint=f"{cable.b.address}:13000")
        mesh.wait(nas, desk, endpoint=f"{cable.a.address}:13000")
    assert (there.lost(), back.lost()) == ([], [])
    assert (peer["way"], peer["sessions"]) == ("direct", sessions)
    cable.remove()
    mesh.wait_ping(desk, nas)


def test_a_peer_is_dialled_at_its_at_address(mesh, internet):
    laptop, _ = internet.site("laptop", "random")
    vps = mesh.node("vps", "port = 14000")
    card = vps.card()  # with no address in it
    laptop.run("peer", "add", card, "--at", internet.connect(vps.host))
    vps.trust(laptop)
    mesh.up(laptop, vps, only=["mesh"])
    assert mesh.wait(laptop, vps, way="direct")["endpoint"].endswith(":14000")
