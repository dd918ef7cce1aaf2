"""`mesh up` and `mesh down`, and the names that they give the host."""

import os

from netlab.node import BUILD

SWITCH = "passwd: files\nhosts:  files dns\n"


def give_own_etc(node):
    """The host gets a copy of /etc that holds only what the test needs."""
    etc = node.files / "etc"
    etc.mkdir()
    node.host.run("cp", "-a", "/etc/passwd", "/etc/group", "/etc/ld.so.cache", "/etc/alternatives",
                  etc)
    (etc / "nsswitch.conf").write_text(SWITCH)
    (etc / "hosts").write_text("192.0.2.7 printer\n")
    node.host.run("mount", "--bind", etc, "/etc")
    node.env["LD_LIBRARY_PATH"] = str(BUILD / "lib")
    return etc


def look_up(node, name):
    said = node.host.run("getent", "ahosts", name, check=False,
                         env={"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": str(BUILD / "lib")})
    return {line.split()[0] for line in said.stdout.splitlines()}


def test_one_command_sets_up_the_mesh_and_its_names_and_one_undoes_it(mesh):
    desk, nas = (mesh.node(name, "enabled = false ; for now") for name in ("desk", "my.nas"))
    mesh.link(desk, nas)
    mesh.pair(desk, nas)
    etc, other_etc = give_own_etc(desk), give_own_etc(nas)
    desk.up()
    assert desk.json("mesh", "up") == {"ok": True, "address": mesh.address(desk), "names": True}
    assert not nas.json("mesh", "up", "--no-names")["names"]
    assert (other_etc / "nsswitch.conf").read_text() == SWITCH
    assert "ssh my.nas.fourwire" in desk.run("mesh", "up").out
    assert (etc / "nsswitch.conf").read_text() == SWITCH.replace(
        "files dns", "files fourwire [NOTFOUND=return] dns")

    assert look_up(desk, "my.nas.fourwire") == look_up(desk, "MY.Nas.FourWire.") == {
        mesh.address(nas)}
    assert look_up(desk, "desk.fourwire") == {mesh.address(desk)}
    assert look_up(desk, "printer") == {"192.0.2.7"}
    mesh.wait_ping(desk, nas)

    # Other names still go to DNS, and ours never do.
    (etc / "resolv.conf").write_text("nameserver 127.0.0.1\noptions attempts:1 timeout:1\n")

    def dns_queries():
        return int(desk.host.run("cat", "/proc/net/snmp").stdout.split("Udp:")[2].split()[1])

    before = dns_queries()
    assert not look_up(desk, "nobody.fourwire") and dns_queries() == before
    assert not look_up(desk, "example.invalid") and dns_queries() > before

    desk.run("peer", "remove", "my.nas")
    assert not look_up(desk, "my.nas.fourwire")
    for _ in range(2):
        desk.run("mesh", "down")
    assert (etc / "nsswitch.conf").read_text() == SWITCH
    assert "fourwire mesh up" in desk.run("mesh", "status", code=2).text
    assert "fourwire0" not in desk.host.run("ip", "link").stdout
    desk.run("status")


def test_a_refused_password_leaves_the_mesh_off(lab):
    node = lab.node(lab.host("desk")).up()
    for name, status in ("sudo", 1), ("systemctl", 0):
        (node.files / name).write_text(f"#!/bin/sh\necho wrong password\nexit {status}\n")
        (node.files / name).chmod(0o755)
    (node.files / "passwd").write_text("ann:x:1000:1000::/:/bin/sh\n")
    node.host.run("mount", "--bind", node.files / "passwd", "/etc/passwd")
    node.env["PATH"] = f"{node.files}:/usr/bin:/bin"
    assert "wrong password" in node.run("mesh", "up", code=1).text
    node.run("mesh", "status", code=2)
    node.run("status")
