"""The mesh as the one optional service: on, off, and without its privilege."""

import os
import shutil
import signal
import socket

from netlab import wait_for
from netlab.node import BUILD
from netlab.util import need


def test_the_mesh_is_absent_until_it_is_enabled(lab):
    node = lab.node(lab.host("desk"))
    key = node.run("mesh", "key").out
    assert key.startswith("-----BEGIN PUBLIC KEY-----\n")
    assert (node.home / "mesh-key.pem").stat().st_mode & 0o777 == 0o600
    node.up()
    assert "mesh" not in node.services()
    assert "`fourwire mesh up`" in node.run("mesh", "status", code=2).err
    assert node.run("mesh", "key").out == key


def test_without_the_privilege_the_other_four_carry_on(make_pair):
    pair = make_pair("ethernet", a_config="[mesh]\nenabled = true", up=False)
    desk = pair.a
    said = desk.run("up", "--detach").err
    assert "the mesh cannot start" in said and "CAP_NET_ADMIN" in said
    pair.b.up()
    (desk.files / "x").write_text("x")
    desk.run("send", "x", "nas:")
    services = desk.services()
    mesh = services.pop("mesh")
    assert (mesh["state"], mesh["restarts"]) == ("failed", 0)
    assert {service["state"] for service in services.values()} == {"ready"}
    assert desk.logs("supervisor").count("going on without mesh") == 1
    assert mesh["cause"] in said
    assert mesh["cause"] in desk.run("mesh", "status", code=3).err
    assert mesh["cause"] in desk.run("reload", code=2).err
    assert mesh["cause"] in desk.run("up", "--detach").err

    desk.configure("[mesh]\nenabled = false")
    desk.reload()
    assert "mesh" not in desk.json("status")["services"]


def test_a_file_capability_serves_only_a_group_and_the_mesh_still_dies_with_its_supervisor(mesh):
    node = mesh.node("desk")
    node.programs = node.files / "bin"
    programs = node.host.tmpfs(node.programs)
    for name in ("fourwire", "fourwire-mesh"):
        shutil.copy(BUILD / "bin" / name, programs)
    # The owner of /dev/net/tun, whatever its mode, with no capability but what a file grants.
    node.wrapper = ["setpriv", "--securebits=+noroot", "--inh-caps=-all"]
    mesh.up(node, only=["mesh"])
    cause = node.services()["mesh"]["cause"]
    assert "`fourwire mesh up`" in cause and "setcap" not in cause

    node.host.run(need("setcap"), "cap_net_admin+ep", node.programs / "fourwire-mesh")
    assert "everyone may run it" in node.run("reload", code=2).err
    assert "everyone may run it" in node.run("--clear", program="fourwire-mesh", code=2).err
    assert "proto 134" not in node.host.run("ip", "rule").stdout
    (programs / "fourwire-mesh").chmod(0o750)
    node.reload()
    status = node.json("status", "mesh")
    assert status["services"]["mesh"]["restarts"] == 0
    os.kill(status["supervisor"]["pid"], signal.SIGKILL)
    wait_for(lambda: node.services()["mesh"]["state"] == "stopped", "the mesh to end")


def test_a_mesh_that_runs_on_its_own_is_left_to_it(mesh):
    node = mesh.node("desk")
    alone = node.start(program="fourwire-mesh")
    wait_for(lambda: node.services()["mesh"]["state"] == "ready", "the mesh")
    assert not node.run("up", "--detach").err
    shown = node.json("status")["services"]["mesh"]
    assert (shown["pid"], shown["supervised"]) == (alone.pid, False)
    assert "runs on" in node.run("down").err
    alone.signal(signal.SIGTERM)
    alone.wait()


def test_a_reload_shows_why_a_policy_is_refused_and_the_old_one_stays(mesh):
    node = mesh.node("desk", config="[policy old]\nto = 192.0.2.0/24\nexit = 2001:db8::1")
    mesh.up(node, only=["mesh"])
    node.configure("[policy new]\nto = 198.51.100.0/24\nexit = nobody")
    line = len(node.config.read_text().splitlines())
    said = node.run("reload", code=2).err
    assert f"line {line}" in said and "'nobody'" in said
    wait_for(lambda: "'nobody'" in node.logs("mesh"), "the same in the log, from SIGHUP")
    assert [policy["name"] for policy in node.json("mesh", "routes")["policies"]] == ["old"]


def test_a_reload_to_a_port_that_is_taken_keeps_the_mesh_and_its_policies(mesh):
    desk = mesh.node("desk", config="[policy p]\nto = 192.0.2.0/24\nexit = nas")
    nas = mesh.node("nas")
    mesh.link(desk, nas)
    mesh.pair(desk, nas)
    mesh.up(desk, nas, only=["mesh"])
    mesh.wait_ping(desk, nas)
    pid, tun = desk.pid("mesh"), desk.host.interface("fourwire0")["ifindex"]
    desk.configure("[mesh]\ninterface = eth0")
    assert "eth0 exists already" in desk.run("reload", code=1).err
    desk.configure("[mesh]\ninterface = fourwire0\nport = 14000")
    with desk.host.socket(socket.AF_INET, socket.SOCK_DGRAM) as other:
        other.bind(("0.0.0.0", 14000))
        assert "UDP port 14000" in desk.run("reload", code=1).err
        assert desk.json("mesh", "status")["port"] == 13000
        assert "fourwire0" in desk.host.run("ip", "route", "get", "192.0.2.1").stdout
        mesh.wait_ping(desk, nas)
        assert desk.host.interface("fourwire0")["ifindex"] == tun
    desk.reload()
    assert (desk.json("mesh", "status")["port"], desk.pid("mesh")) == (14000, pid)


def test_the_members_are_gone_through_only_when_they_or_the_config_change(mesh):
    """A peer that gives this node's key as its own is warned of each time."""
    desk, nas = mesh.node("desk"), mesh.node("nas")
    mesh.link(desk, nas)
    mesh.address(desk)
    shutil.copy(desk.home / "mesh-key.pem", nas.home)
    desk.trust(nas)
    mesh.up(desk, only=["discovery", "mesh"])
    desk.host.ip("addr add 192.0.2.9/24 dev eth0")
    wait_for(lambda: "192.0.2.9/24" in str(desk.call("discovery", "state")), "a new view")
    desk.configure("[mesh]\nport = 14000")
    desk.call("mesh", "reload")
    desk.down()
    assert desk.logs("mesh").count("another node's mesh key") == 2
