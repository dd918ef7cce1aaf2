"""The mesh's traffic takes no other way: not after a crash, and not beside another VPN."""

import signal
import time

import pytest

from netlab import wait_for
from netlab.mesh import INTERFACE

ROUTERS = ["203.0.113.9", "2001:db8:e::9"]
ACCEPTED = ["192.0.2.9", "2001:db8:7::9"]
STEERED = ["198.51.100.9", "2001:db8:5::9"]
OTHERS = ["172.30.0.9", "2001:db8:99::9"]  # not the mesh's; only ever looked up
TAILSCALE = ["rule add pref 5210 fwmark 0x80000/0xff0000 lookup main",
             "rule add pref 5250 fwmark 0x80000/0xff0000 unreachable",
             "rule add pref 5270 lookup 52", "route add default dev vpn table 52"]
WG_QUICK = ["route add default dev vpn table 51820", "rule add not fwmark 51820 table 51820",
            "rule add table main suppress_prefixlength 0"]


@pytest.fixture
def net(mesh):
    """A desk with a default route of each family, and every kind of route through the mesh."""
    nas = mesh.node("nas", "address = 198.18.0.2\nannounce = 192.0.2.0/24, 2001:db8:7::/48")
    desk = mesh.node("desk", "address = 198.18.0.1\naccept_routes = true")
    key = desk.home / "edge.pem"
    key.write_text(mesh.node("edge").run("mesh", "key").out)
    desk.configure(f"[router edge]\npublic_key = {key}\nroutes = {', '.join(ROUTERS)}")
    wire = mesh.link(desk, nas)
    desk.host.ip(f"route add default via {wire.b.address}", "route add ::/0 via fe80::1 dev eth0")
    mesh.pair(desk, nas)
    for n, to in enumerate(STEERED):
        desk.configure(f"[policy p{n}]\nto = {to}\nexit = nas")
    mesh.up(desk, nas, only=["mesh"])
    ours = [mesh.address(nas), "198.18.0.2", *ROUTERS, *ACCEPTED, *STEERED]
    wait_for(lambda: devices(mesh, desk, ours) == {INTERFACE}, "the routes")
    return desk, nas, ours


def devices(mesh, node, addresses, *selectors):
    return {mesh.device_for(node, address, *selectors) for address in addresses}


def test_after_a_crash_it_is_unreachable_until_the_routes_are_back(mesh, net):
    desk, nas, ours = net
    desk.crash()
    wait_for(lambda: devices(mesh, desk, ours) == {None}, "the TUN to go")
    assert devices(mesh, desk, OTHERS) == {"eth0"}
    nas.down()
    mesh.up(desk, only=["mesh"])
    assert devices(mesh, desk, ours) == {None, INTERFACE}
    mesh.up(nas, only=["mesh"])
    wait_for(lambda: devices(mesh, desk, ours) == {INTERFACE}, "the routes")

    nas.down()
    wait_for(lambda: devices(mesh, desk, ACCEPTED) == {"eth0"}, "the retraction")
    assert mesh.device_for(desk, "198.18.0.2") is None
    desk.down()
    assert devices(mesh, desk, ours) == {"eth0"}


def test_a_deleted_tun_leaks_nothing_even_if_it_cannot_be_made_again(mesh, net):
    desk, _, ours = net
    desk.kill("mesh", signal.SIGSTOP)
    pid = desk.pid("mesh")
    desk.host.ip(f"link del {INTERFACE}", f"link add {INTERFACE} type bridge")
    assert devices(mesh, desk, ours) == {None}
    desk.kill("mesh", signal.SIGCONT)
    wait_for(lambda: desk.services()["mesh"]["pid"] != pid, "the mesh to give up")
    assert devices(mesh, desk, ours) == {None}
    desk.host.ip(f"link del {INTERFACE}")
    wait_for(lambda: devices(mesh, desk, ours) == {INTERFACE}, "the mesh to be back", timeout=60)


def test_a_peer_that_stays_away_after_a_crash_stays_unreachable(mesh, net):
    desk, nas, _ = net
    desk.crash()
    nas.down()
    mesh.up(desk, only=["mesh"])
    time.sleep(25)  # learned routes are awaited for 30 s
    wait_for(lambda: devices(mesh, desk, ACCEPTED) == {"eth0"}, "the wait to end", timeout=30)
    assert mesh.device_for(desk, "198.18.0.2") is None


def test_a_link_cannot_take_a_peers_ipv4_address(mesh, net):
    desk, nas, _ = net
    desk.host.ip("address add 198.18.0.77/24 dev eth0", "address add 192.0.2.77/24 dev eth0")
    wait_for(lambda: mesh.device_for(desk, ACCEPTED[0]) == "eth0", "the new subnets to be seen")
    assert mesh.device_for(desk, "198.18.0.2") == INTERFACE
    assert mesh.device_for(desk, "198.18.0.9") == "eth0"
    nas.down()
    wait_for(lambda: mesh.device_for(desk, "198.18.0.2") is None, "the retraction")


def test_a_vpns_default_route_in_pieces_takes_nothing_from_a_policy_for_all(mesh, net):
    desk, _, _ = net
    desk.host.ip("link add vpn type veth peer name far", "link set vpn up", "link set far up",
                 "route add 2000::/4 dev vpn", "route add 128.0.0.0/2 dev vpn",
                 "route add 10.0.0.0/8 dev vpn")
    desk.configure("[policy all4]\nto = 0.0.0.0/0\nexit = nas")
    desk.configure("[policy all6]\nto = ::/0\nexit = nas")
    desk.run("debug", "call", "mesh", "reload")
    assert devices(mesh, desk, OTHERS) == {INTERFACE}
    assert mesh.device_for(desk, "10.200.0.9") == "vpn"


def test_the_routes_of_a_crashed_mesh_can_be_cleared(mesh, net):
    desk, _, ours = net
    assert "already runs" in desk.run("--clear", program="fourwire-mesh", code=2).err
    desk.crash()
    desk.run("--clear", program="fourwire-mesh")
    assert devices(mesh, desk, ours) == {"eth0"}
    assert "proto 134" not in desk.host.run("ip", "rule").stdout

    mesh.up(desk, only=["mesh"])
    desk.crash()
    wrapper, desk.wrapper = desk.wrapper, ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    assert "sudo fourwire-mesh --clear" in desk.run("down").err
    assert devices(mesh, desk, ROUTERS) == {None}
    desk.wrapper = wrapper
    assert not desk.run("down").err
    assert devices(mesh, desk, ours) == {"eth0"}


def test_other_vpns_get_their_own_traffic_and_none_of_ours(mesh, net):
    desk, nas, ours = net
    desk.host.ip("tuntap add vpn mode tun", "link set vpn up")
    holder = "import fcntl, os, signal; fcntl.ioctl(os.open('/dev/net/tun', 2), 0x400454ca, " \
             "b'vpn'.ljust(16, bytes(1)) + bytes([1, 16]) + bytes(22)); signal.pause()"
    desk.host.spawn("python3", "-c", holder)  # gives it a carrier
    wait_for(lambda: "LOWER_UP" in desk.host.interface("vpn")["flags"], "the carrier")

    def check(what):
        wait_for(lambda: devices(mesh, desk, ours) == {INTERFACE}
                 and devices(mesh, desk, OTHERS, "ipproto", "udp", "sport", "13000") == {"eth0"},
                 what)
        assert devices(mesh, desk, OTHERS) == {"vpn"}
        mesh.wait_ping(desk, nas)
        mesh.wait_ping(desk, "198.18.0.2")
        wait_for(lambda: not desk.host.run("timeout", "0.3", "ip", "monitor", "route", "rule",
                                           check=False).stdout, "the tables to be left alone")

    halves = ["0.0.0.0/1", "128.0.0.0/1", "::/1", "8000::/1"]
    desk.host.ip(*[f"route add {half} dev vpn" for half in halves])
    check("routes in the main table to be bypassed")
    desk.host.ip(*[f"route del {half} dev vpn" for half in halves])
    for name, lines in ("Tailscale's exit node", TAILSCALE), ("wg-quick", WG_QUICK):
        for family in "-4", "-6":
            desk.host.run("ip", family, "-batch", "-", input="\n".join(lines) + "\n")
        check(f"{name} to be outranked")

    assert not desk.json("mesh", "status")["forwarding_problem"]
    desk.host.ip("rule add pref 1 lookup 51820")
    wait_for(lambda: "routing rule" in desk.run("mesh", "status").out, "status to tell")
