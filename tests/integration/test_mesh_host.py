"""What the mesh does to its host's routes and rules, and what it leaves alone."""

from netlab import wait_for
from netlab.mesh import INTERFACE

# As Tailscale sets them.
TAILSCALE_RULES = ["pref 5210 fwmark 0x80000/0xff0000 lookup main",
                   "pref 5230 fwmark 0x80000/0xff0000 lookup default",
                   "pref 5250 fwmark 0x80000/0xff0000 unreachable", "pref 5270 lookup 52"]


def tables(host):
    """Every rule and route of both families, each as a line."""
    return {f"{family} {kind[0]} {line}" for family in ("-4", "-6")
            for kind in (["rule"], ["route", "show", "table", "all"])
            for line in host.run("ip", family, *kind).stdout.splitlines()}


def test_a_tailnet_and_connected_routes_keep_their_traffic_beside_a_default_route(mesh):
    desk = mesh.node("desk", "accept_routes = true")
    nas = mesh.node("nas", "exit = true\nannounce = default, 10.77.1.128/25, 192.0.2.0/24")
    wire, tailnet = mesh.link(desk, nas), mesh.lab.tailnet(desk.host, nas.host)
    desk.host.ip("route add 10.52.0.0/16 dev tailscale0 table 52")
    for family in ("-4", "-6"):
        for rule in TAILSCALE_RULES:
            desk.host.run("ip", family, "rule", "add", *rule.split())
    before = tables(desk.host)
    mesh.pair(desk, nas)
    mesh.up(desk, nas, only=["mesh"])
    wait_for(lambda: mesh.device_for(desk, "192.0.2.1") == INTERFACE
             == mesh.device_for(desk, "198.18.0.1"), "the announced routes")

    assert before < tables(desk.host)
    assert mesh.device_for(desk, "10.52.0.1") == tailnet.interface
    assert mesh.device_for(desk, tailnet.b.address) == tailnet.interface
    assert mesh.device_for(desk, "10.77.1.200") == wire.interface
    mesh.wait_ping(desk, tailnet.b.address)
    mesh.wait_ping(desk, nas)

    desk.host.ip("addr add 192.0.2.9/24 dev eth0")
    wait_for(lambda: mesh.device_for(desk, "192.0.2.1") == wire.interface, "the connected route")
    desk.host.ip("addr del 192.0.2.9/24 dev eth0")
    wait_for(lambda: mesh.device_for(desk, "192.0.2.1") == INTERFACE, "the mesh's route")
    desk.down()
    assert tables(desk.host) == before


def test_ours_are_restored_if_deleted_and_cleared_after_a_crash(mesh):
    desk = mesh.node("desk", config="[policy p]\nto = 192.0.2.0/24\nexit = nas")
    nas = mesh.node("nas")
    mesh.link(desk, nas)
    before = tables(desk.host)
    mesh.pair(desk, nas)
    mesh.up(desk, nas, only=["mesh"])
    mesh.wait_ping(desk, nas)
    running = tables(desk.host)
    for damage in (["-6", "route", "flush", "table", "13000"],
                   ["-6", "rule", "del", "lookup", "13000"],
                   ["-4", "rule", "del", "lookup", "13001"],
                   ["-6", "addr", "del", f"{mesh.address(desk)}/128", "dev", INTERFACE],
                   ["link", "set", INTERFACE, "down"], ["link", "del", INTERFACE]):
        desk.host.run("ip", *damage)
        wait_for(lambda: {line for line in running if "fe80:" not in line} <= tables(desk.host),
                 f"the repair of `ip {' '.join(damage)}`")
    mesh.wait_ping(desk, nas)

    desk.crash()
    assert any("192.0.2.0/24" in line for line in tables(desk.host))
    desk.config.write_text("[mesh]\nenabled = true\nport = 14000\n")
    mesh.up(desk, only=["mesh"])
    assert not [line for line in tables(desk.host)
                if "192.0.2.0/24" in line or "13001" in line or "sport 13000" in line]
    desk.down()
    assert tables(desk.host) == before


def test_without_accept_routes_a_member_cannot_draw_a_routers_traffic(mesh):
    desk, nas = mesh.node("desk"), mesh.node("nas", "announce = 2001:db8:7::/64")
    key = desk.home / "edge.pem"
    key.write_text(mesh.node("edge").run("mesh", "key").out)
    desk.configure(f"[router edge]\npublic_key = {key}\nroutes = 2001:db8:7::/48")
    nas.host.ip("addr add 2001:db8:7::1/128 dev lo")
    mesh.link(desk, nas)
    mesh.pair(desk, nas)
    mesh.up(desk, nas, only=["mesh"])
    mesh.wait_ping(desk, nas)
    wait_for(lambda: "2001:db8:7::/64" in desk.run("mesh", "routes").out, "the announcement")
    assert not mesh.ping(desk, "2001:db8:7::1")
    assert desk.json("mesh", "trace", "2001:db8:7::1", code=3)["route"] == "2001:db8:7::/48"
    desk.configure("[mesh]\naccept_routes = true")
    desk.reload()
    mesh.wait_ping(desk, "2001:db8:7::1")
