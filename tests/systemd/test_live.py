"""The packaged units and `fourwire service`, under a live systemd."""

import pytest

from netlab.node import SERVICES
from netlab.util import wait_for

ODD = "/home/ann/my 100%h & <b> $HOME ${HOME} \"it's\" \\n é"
MESH_CAPABILITIES = "CapEff:\t0000000000001400"  # CAP_NET_ADMIN and CAP_NET_BIND_SERVICE


def pids(machine, *home, **options):
    status = machine.json("status", *home, code=None, **options)
    return {name: service["pid"] for name, service in status["services"].items()
            if service["state"] == "ready"}


def await_replaced(machine, service, pid, *home):
    wait_for(lambda: pids(machine, *home).get(service, pid) != pid, f"a new {service}", 60, 0.1)


def configure(machine, text, name="home/ann/.config/fourwire/fourwire.conf"):
    (machine.root / name).write_text(text)


@pytest.fixture
def node(machine):
    machine.run("fourwire", "init")
    configure(machine, "")
    yield machine
    machine.systemctl("disable", "--now", "fourwire.target")
    machine.run("fourwire", "service", "uninstall")
    machine.run("fourwire", "down")


def test_the_units_start_restart_reload_and_stop(node):
    node.systemctl("enable", "--now", "fourwire.target")
    for service in SERVICES:
        unit = f"fourwire-{service}"
        node.await_unit(unit)
        pid = pids(node)[service]
        assert node.show(unit, "MainPID") == str(pid)
        assert "calls" in node.json("debug", "call", service, "ping")["confined"]
        node.run("kill", "-KILL", pid)
        await_replaced(node, service, pid)
        node.await_unit(unit)
        assert node.show(unit, "NRestarts") == "1"
    assert "already running on its own" in node.run("fourwire", "service", "install", code=1)

    configure(node, "[node]\nlog_level = debug\n")
    node.systemctl("reload", "fourwire-router")
    assert node.json("debug", "call", "router", "log_level")["level"] == "debug"
    configure(node, "[node]\nprot = 1\n")
    node.systemctl("reload", "fourwire-router", code=1)
    assert set(pids(node)) == set(SERVICES)
    configure(node, "")

    node.systemctl("stop", "fourwire.target")
    for service in SERVICES:
        node.await_unit(f"fourwire-{service}", state="inactive")
        assert node.show(f"fourwire-{service}", "Result") == "success"
    node.run("fourwire", "status", code=3)


def test_a_job_under_the_units_keeps_both_machines_awake(node):
    other = "--home", "/home/ann/nas"
    node.run("fourwire", "init", "--name", "nas", *other)
    configure(node, "[node]\nname = desk\n[links]\nlo = ethernet\n")
    configure(node, "[node]\nname = nas\nport = 5301\n[links]\nlo = ethernet\n",
              "home/ann/nas/fourwire.conf")
    node.run("fourwire", "peer", "add", node.run("fourwire", "id", *other))
    node.run("fourwire", "peer", "add", node.run("fourwire", "id"), *other)
    node.systemctl("start", "fourwire.target")
    node.run("fourwire", "service", "install", *other)
    node.await_unit("fourwire-transfer")

    def locks():
        return node.run("systemd-inhibit", "--list", user="root").count("Moving files")
    node.run("sh", "-c", "(until [ -e go ]; do echo x; sleep 0.1; done | "
             "fourwire send --name piped - nas:) >sent 2>&1 &")
    wait_for(lambda: locks() == 2, "a lock at each end", 30, 0.1)
    node.run("touch", "go")
    wait_for(lambda: locks() == 0, "the locks to go", 60, 0.1)
    assert node.run("head", "-n1", "nas/inbox/piped") == "x"
    node.run("fourwire", "service", "uninstall", *other)


@pytest.mark.parametrize("home", [(), ("--home", ODD)], ids=["usual", "odd"])
def test_install_takes_over_a_node_and_uninstall_undoes_it(node, home):
    by_hand = node.json("up", "--detach", *home)["pid"]
    installed = node.json("service", "install", *home)
    unit = installed["name"]

    def supervisor():
        return node.json("status", *home, code=None)["supervisor"]["pid"]
    first = supervisor()
    assert installed["changed"] and str(first) == node.show(unit, "MainPID") != str(by_hand)
    assert node.systemctl("is-enabled", unit) == "enabled"
    assert not node.json("service", "install", *home)["changed"] and supervisor() == first
    assert "gateway info: ready" in node.run("fourwire", "logs", *home)
    node.systemctl("reload", unit)

    gateway = pids(node, *home)["gateway"]
    node.run("kill", "-KILL", first)
    await_replaced(node, "gateway", gateway, *home)
    node.await_unit(unit)

    node.run("fourwire", "down", *home)
    node.await_unit(unit, state="inactive")
    node.systemctl("restart", "user@1000", user="root")  # as a new login or boot does
    node.await_unit(unit)
    node.run("fourwire", "status", *home)

    assert node.json("service", "uninstall", *home)["changed"]
    node.run("fourwire", "status", *home, code=3)
    assert node.run("find", ".config/systemd", "-name", "fourwire-node*") == ""
    assert not node.json("service", "uninstall", *home)["changed"]


def test_a_node_that_cannot_start_is_not_left_installed(node):
    node.run("fourwire", "up", "--detach", "--home", "first")
    said = node.run("fourwire", "service", "install", code=1)
    assert "gateway cannot start" in said and "5201" in said
    assert not node.json("service", "uninstall")["changed"]
    node.run("fourwire", "down", "--home", "first")


def test_without_a_user_manager_install_says_so_and_writes_no_unit(machine):
    assert "systemd does not answer" in machine.run("fourwire", "service", "install", user="bob",
                                                    code=1)
    assert not (machine.root / "home/bob/.config/systemd").exists()


def test_a_node_of_root_is_a_system_unit(machine):
    unit = machine.json("service", "install", "--boot", user="root")["name"]
    assert machine.show(unit, "WantedBy", "root") == "multi-user.target"
    machine.run("fourwire", "status", user="root")
    machine.run("fourwire", "service", "uninstall", user="root")
    machine.run("fourwire", "status", user="root", code=3)


def test_the_mesh_gets_its_capability_from_its_unit(node):
    configure(node, "[mesh]\nenabled = true\n")
    node.run("fourwire", "service", "install")
    assert "mesh" not in pids(node)
    sudo, unit = ("env", "SUDO_USER=ann", "fourwire", "service"), "fourwire-mesh@ann"
    said = node.run(*sudo, "install", "--mesh", user="root", code=None)
    assert "has its privilege" in said, node.run("journalctl", "-n9", "-u", unit, user="root")
    node.run("fourwire", "reload")
    pid = pids(node)["mesh"]
    assert node.show(unit, "MainPID", "root") == str(pid)
    status = node.run("cat", f"/proc/{pid}/status")
    assert MESH_CAPABILITIES in status and "Uid:\t1000" in status
    assert node.run("ip", "-o", "link", "show", "type", "tun")
    node.run("kill", "-KILL", pid)
    await_replaced(node, "mesh", pid)
    node.await_unit(unit, "root")
    node.systemctl("reload", unit, user="root")
    node.run(*sudo, "uninstall", "--mesh", user="root")
    assert node.show(unit, "ActiveState", "root") == "inactive"
    assert node.run("ip", "-o", "link", "show", "type", "tun") == ""


def test_mesh_up_needs_only_sudo_and_gives_names(node):
    node.run("fourwire", "service", "install")
    switch = node.run("cat", "/etc/nsswitch.conf")
    assert "ssh nas.fourwire" in node.run("fourwire", "mesh", "up")
    status = node.run("cat", f"/proc/{pids(node)['mesh']}/status")
    assert MESH_CAPABILITIES in status and "Uid:\t1000" in status
    name = node.json("id")["name"]
    assert node.run("getent", "ahosts", f"{name}.fourwire").startswith("fdf4:")
    node.run("fourwire", "mesh", "down")
    assert node.run("ip", "-o", "link", "show", "type", "tun") == ""
    assert node.run("cat", "/etc/nsswitch.conf") == switch
