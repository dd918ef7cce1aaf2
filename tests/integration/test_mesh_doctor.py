"""What `doctor` says when the mesh does not work."""

import socket

from netlab import wait_for


def wait_finding(node, subject, text, advice):
    def check():
        return [each for each in node.json("doctor", code=None)["findings"]
                if each["subject"] == subject and text in each["text"] and advice in each["advice"]]
    wait_for(check, f"a finding with '{text}' and '{advice}'", timeout=30, every=0.1)


def test_it_says_why_the_mesh_cannot_start(mesh):
    node = mesh.node("desk")
    node.may_restart.add("mesh")
    with node.host.socket(socket.AF_INET, socket.SOCK_DGRAM) as other:
        other.bind(("0.0.0.0", 13000))
        assert "UDP port 13000" in node.run("up", "--detach").err
        wait_finding(node, "mesh", "UDP port 13000", "another `port`")
    node.reload()
    node.down()

    node.wrapper = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    node.up()
    wait_finding(node, "mesh", "CAP_NET_ADMIN", "`fourwire mesh up`")
    node.host.run("mount", "-t", "tmpfs", "tmpfs", "/dev/net")
    assert "/dev/net/tun" in node.run("reload", code=2).err
    wait_finding(node, "mesh", "/dev/net/tun", "modprobe tun")


def test_it_says_why_a_peer_is_not_reached(mesh):
    desk, nas = mesh.node("desk"), mesh.node("nas", "enabled = false")
    mesh.link(desk, nas)
    mesh.pair(desk, nas)
    mesh.up(desk, nas)
    wait_finding(desk, "nas", "ran no mesh", "`fourwire mesh up`")

    nas.host.nft("""table inet wall { chain out { type filter hook output priority 0
                                                  udp sport 13000 drop
                                                  tcp sport 13000 drop
                                                  tcp dport 13000 drop; }; }""")
    nas.configure("[mesh]\nenabled = true")
    nas.reload()
    wait_finding(desk, "nas", "no answer", "UDP port 13000")

    nas.host.nft("delete table inet wall")
    wait_finding(desk, "nas", "reaches it directly", "")

    # With no gateway, it cannot tell anyone of its new key.
    nas.down()
    (nas.home / "mesh-key.pem").unlink()
    mesh.up(nas, only=["mesh"])
    wait_finding(desk, "nas", "the mesh does not reach it", "old mesh key")


def test_a_default_route_is_no_way_to_a_policys_first_segment(mesh):
    desk = mesh.node("desk", config="[policy p]\nto = 192.0.2.0/24\nexit = 2001:db8:e::d46")
    nas = mesh.node("nas", "exit = true\nannounce = default")
    mesh.link(desk, nas)
    mesh.pair(desk, nas)
    mesh.up(desk, nas, only=["mesh"])
    wait_for(lambda: any(route["to"] == "::/0" and route["selected"]
                         for route in desk.json("mesh", "routes")["routes"]), "the default route")
    wait_finding(desk, "mesh", "there is no route to 2001:db8:e::d46", "change the policy")
    nas.configure("[mesh]\nannounce = 2001:db8:e::/48")
    nas.reload()
    wait_for(lambda: not desk.json("mesh", "routes")["policies"][0]["problem"], "its own route")
