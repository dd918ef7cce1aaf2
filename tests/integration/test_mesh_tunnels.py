"""Paired nodes that enable the mesh reach each other, wherever they are and whatever restarts."""

import pytest

from netlab import wait_for
from netlab.mesh import INTERFACE
from sending import by_link, send, start_send
from trees import MiB, assert_same, make_file

MARKER = b"a sentence that gives the file away. "


def working_kinds(node, peer):
    """In the router's order."""
    ways = node.route(peer)["candidates"]
    return list(dict.fromkeys(way["kind"] for way in ways if way["state"] == "ok"))


def test_enabling_it_is_the_whole_set_up(mesh):
    desk, nas = (mesh.node(name, "enabled = false") for name in ("desk", "nas"))
    mesh.link(desk, nas)
    mesh.pair(desk, nas)
    mesh.up(desk, nas)
    desk.configure("[mesh]\nenabled = true")
    desk.reload()
    alone = mesh.peer(desk, nas)
    assert [alone[key] for key in ("state", "rtt_ms", "via")] == ["down", None, None]
    # An answer, not a timeout: a peer without the mesh holds up no other wire.
    assert desk.route(nas)["candidates"][-1]["problem"] == "the mesh does not reach it"

    nas.configure("[mesh]\nenabled = true")
    nas.reload()
    mesh.wait_ping(desk, nas)
    mesh.wait_ping(nas, desk, size=4000)
    wait_for(lambda: mesh.peer(desk, nas)["rtt_ms"], "a round trip", every=0.1)
    status = desk.json("mesh", "status")
    assert (status["interface"], status["address"]) == (INTERFACE, mesh.address(desk))
    assert [[peer[key] for key in ("name", "address", "state", "via")]
            for peer in status["peers"]] == [["nas", mesh.address(nas), "up", "nas"]]
    assert "direct" in desk.run("mesh", "status").out
    assert mesh.address(nas).replace("::1", "::/64") in desk.run("mesh", "routes").out
    wait_for(lambda: working_kinds(desk, nas) == ["lan", "mesh"], "both routes")

    for node, address in (desk, "10.9.0.1"), (nas, "10.9.0.2"):
        node.configure(f"[mesh]\naddress = {address}")
        node.reload()
    mesh.wait_ping(desk, "10.9.0.2", size=4000)

    (nas.home / "mesh-key.pem").unlink()
    nas.reload()
    mesh.wait_ping(desk, nas.json("mesh", "key")["address"])
    nas.configure("[mesh]\nport = 14000\ninterface = overlay")
    nas.reload()
    wait_for(lambda: mesh.peer(desk, nas)["endpoint"].endswith(":14000"), "the new port", every=0.1)
    wait_for(lambda: "mesh" in working_kinds(nas, desk), "a route on the new interface")

    nas.configure("[mesh]\nenabled = false")
    nas.reload()
    assert "mesh" not in nas.json("status")["services"]
    assert nas.host.run("ip", "link", "show", "overlay", check=False).returncode
    mesh.wait(desk, nas, state="down")


@pytest.fixture
def away(mesh):
    """A laptop behind NAT, and a NAS behind a router that forwards the mesh's port."""
    internet = mesh.lab.switch()
    laptop, nas = mesh.node("laptop"), mesh.node("nas", "endpoint = 203.0.113.2")
    cafe = mesh.behind_nat(laptop.host, internet, "203.0.113.1/24")
    mesh.behind_nat(nas.host, internet, "203.0.113.2/24", forward=13000)
    mesh.pair(laptop, nas)
    return laptop, nas, cafe


def test_files_cross_two_nats_though_no_hello_ever_did(mesh, away):
    laptop, nas, _ = away
    mesh.up(laptop, nas)
    route = laptop.wait_route(nas, "mesh")
    assert (route["kind"], route["tls"], route["address"]) == ("mesh", True, mesh.address(nas))
    source = laptop.files / "notes"
    source.write_bytes(MARKER * 100000)
    with mesh.capture(laptop) as inside:
        assert list(by_link(send(laptop, source, "--compress", "no"))) == ["mesh"]
    assert inside.size > 100000 and MARKER not in inside
    assert_same(source, nas.inbox / "notes")
    nas.run("send", make_file(nas.files / "reply", MiB), "laptop:")
    assert_same(nas.files / "reply", laptop.inbox / "reply")


def test_the_tunnel_follows_a_node_to_new_addresses(mesh, away):
    laptop, nas, cafe = away
    mesh.up(laptop, nas, only=["mesh"])
    mesh.wait_ping(nas, laptop)
    assert mesh.peer(nas, laptop)["endpoint"].startswith("203.0.113.1:")

    cafe.ip("addr flush dev eth1", "addr add 203.0.113.7/24 dev eth1")
    mesh.wait_ping(nas, laptop)
    assert mesh.peer(nas, laptop)["endpoint"].startswith("203.0.113.7:")

    cafe.ip("addr add 192.168.9.1/24 dev eth0")
    laptop.host.ip("addr flush dev eth0", "addr add 192.168.9.2/24 dev eth0",
                   "route add default via 192.168.9.1")
    mesh.wait_ping(nas, laptop)


@pytest.mark.parametrize("end", [0, 1], ids=["the dialler", "the answerer"])
def test_traffic_returns_after_a_restart_of(mesh, away, end):
    restarting, other = away[end], away[1 - end]
    mesh.up(restarting, other, only=["mesh"])
    mesh.wait_ping(other, restarting)
    restarting.down()
    mesh.up(restarting, only=["mesh"])
    mesh.wait_ping(other, restarting)

    restarting.kill("mesh")
    wait_for(lambda: restarting.services()["mesh"]["restarts"], "the restart")
    mesh.wait_ping(other, restarting)
    assert mesh.peer(other, restarting)["sessions"] >= 3


def test_removing_a_peer_ends_its_tunnel(mesh):
    desk, nas = mesh.node("desk"), mesh.node("nas")
    mesh.link(desk, nas)
    mesh.pair(desk, nas)
    mesh.up(desk, nas, only=["discovery", "mesh"])
    mesh.wait_ping(nas, desk)
    desk.run("peer", "remove", "nas")
    wait_for(lambda: not mesh.peer(desk, nas), "the peer to go")
    wait_for(lambda: "refused" in mesh.peer(nas, desk)["problem"], "a refused dial", timeout=30)
    assert not mesh.ping(nas, desk, timeout=0.3)
    desk.trust(nas)
    mesh.wait_ping(nas, desk)


def test_a_job_falls_to_the_mesh_then_the_tailnet_and_climbs_back(mesh):
    lab = mesh.lab
    desk, nas = mesh.node("desk"), mesh.node("nas")
    cable, tailnet = lab.wire(desk.host, nas.host, "thunderbolt"), lab.tailnet(desk.host, nas.host)
    internet = lab.wire(desk.host, nas.host, ipv6=False,
                        addresses=[["203.0.113.1/24"], ["203.0.113.2/24"]])
    mesh.pair(desk, nas)
    mesh.up(desk, nas)
    mesh.wait_ping(desk, nas)
    desk.wait_route(nas, "thunderbolt")
    source = make_file(desk.files / "film", 64 * MiB)
    job = start_send(desk, source, "--limit", "1M")

    def runs_on(counters):
        goal = counters()[1] + MiB // 2
        wait_for(lambda: counters()[1] > goal or not job.is_running(), "the job", timeout=40)
        assert job.is_running(), job.so_far().text

    runs_on(cable.counters)
    cable.unplug()
    runs_on(lambda: desk.host.counters(INTERFACE))
    internet.cut()
    runs_on(tailnet.counters)
    internet.mend()
    runs_on(lambda: desk.host.counters(INTERFACE))
    desk.run("cancel", desk.call("transfer", "state")["jobs"][0]["id"])
    assert set(by_link(job.wait(code=1).json)) == {"thunderbolt", "mesh", "tailnet"}
    assert by_link(send(desk, source))["mesh"]
    assert_same(source, nas.inbox / "film")
