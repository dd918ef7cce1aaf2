"""What an exit changes on its host, and that it changes it back."""

import socket

from netlab import wait_for

KEYS = ["ipv4/ip_forward", "ipv6/conf/all/forwarding", "ipv6/conf/eth0/accept_ra",
        "ipv6/conf/eth1/accept_ra"]
BEFORE, ROUTING = ["0", "0", "1", "0"], ["1", "1", "2", "0"]


def settings(host):
    return host.run("cat", *[f"/proc/sys/net/{key}" for key in KEYS]).stdout.split()


def tables(host):
    return host.run("nft", "list", "tables").stdout


def problems(node):
    return [(each["text"], each["advice"]) for each in node.json("doctor", code=None)["findings"]
            if each["subject"] == "mesh" and each["level"] == "problem"]


def make_exit(mesh, lines="exit = true\nnat = true"):
    """A node with a neighbour on eth0, and another on eth1, where it takes no advertisements."""
    node = mesh.node("d", lines)
    others = [mesh.lab.host(name) for name in ("near", "far")]
    wires = [mesh.lab.wire(node.host, other) for other in others]
    for key, value in zip(KEYS, BEFORE):
        node.host.sysctl(f"net/{key}", value)
    return node, others, wires


def test_forwarding_and_nat_are_undone_after_a_reload_a_stop_and_a_crash(mesh):
    node, _, _ = make_exit(mesh)
    host, as_exit = node.host, node.config.read_text()
    as_member = as_exit.replace("exit = true\nnat = true", "")
    mesh.up(node, only=["mesh"])
    assert settings(host) == ROUTING and "fourwire-fourwire0" in tables(host)
    node.config.write_text(as_member)
    node.reload()
    assert settings(host) == BEFORE and not tables(host)
    node.config.write_text(as_exit)
    node.reload()
    assert settings(host) == ROUTING and tables(host)

    node.crash()
    wait_for(lambda: not tables(host), "the kernel to remove the table")
    assert settings(host) == ROUTING
    mesh.up(node, only=["mesh"])
    node.down()
    assert settings(host) == BEFORE and not tables(host)


def test_forwarding_stays_if_it_was_on_or_may_be_needed(mesh):
    node, _, _ = make_exit(mesh, "announce = 192.0.2.0/24")
    mesh.up(node, only=["mesh"])
    assert settings(node.host) == ["1", *BEFORE[1:]] and not tables(node.host)
    node.host.ip("link add containers0 type bridge")
    node.down()
    assert "containers0 may need it" in node.logs("mesh")
    node.host.ip("link del containers0")
    mesh.up(node, only=["mesh"])
    node.down()
    assert settings(node.host) == ["1", *BEFORE[1:]]


def test_an_exit_that_may_not_set_sysctls_says_which(mesh):
    node, _, _ = make_exit(mesh)
    node.host.run("mount", "--bind", "-o", "ro", "/proc/sys", "/proc/sys")
    mesh.up(node, only=["mesh"])
    problem = node.json("mesh", "status")["forwarding_problem"]
    assert "net.ipv4.ip_forward=1 and net.ipv6.conf.all.forwarding=1" in problem
    assert problem.count("Read-only file system") == 1
    assert problem in node.logs("mesh") and problem in node.run("mesh", "status").out
    assert problems(node) == [(problem, "Do as that says, then run `fourwire reload`.")]
    assert settings(node.host) == BEFORE

    node.host.run("mount", "-o", "remount,bind,rw", "/proc/sys")
    for key, value in zip(KEYS, ROUTING):
        node.host.sysctl(f"net/{key}", value)
    node.reload()
    assert not node.json("mesh", "status")["forwarding_problem"] and not problems(node)


def test_an_exit_that_cannot_do_nat_says_so_and_forwards_nothing(mesh):
    node, _, _ = make_exit(mesh)
    node.host.nft("add table inet fourwire-fourwire0")
    mesh.up(node, only=["mesh"])
    [(text, advice)] = problems(node)
    assert "nftables table fourwire-fourwire0" in text and "`nat = false`" in advice
    assert settings(node.host) == BEFORE


def test_behind_nat_only_announced_subnets_may_call_into_the_mesh(mesh):
    d, (near, far), wires = make_exit(mesh)
    a = mesh.node("a", "address = 198.18.0.1\naccept_routes = true")
    mesh.link(a, d)
    d.configure(f"[mesh]\nannounce = 0.0.0.0/0, {wires[0].b.address}")
    mesh.pair(a, d)
    for host, wire in zip((near, far), wires):
        host.ip(f"route add 198.18.0.1 via {wire.a.address}")
    mesh.up(a, d, only=["mesh"])
    mesh.wait_ping(a, wires[1].b.address)
    with a.host.socket(kind=socket.SOCK_DGRAM) as listener:
        listener.bind(("198.18.0.1", 0))
        for host in (far, near):
            with host.socket(kind=socket.SOCK_DGRAM) as caller:
                caller.sendto(host.name.encode(), listener.getsockname())
        assert listener.recv(100) == b"near"


def test_the_nat_table_follows_the_config_whatever_the_interface_is_called(mesh):
    node, _, _ = make_exit(mesh)
    mesh.up(node, only=["mesh"])
    node.configure("[mesh]\nannounce = 192.0.2.0/24, 2001:db8:7::/48")
    node.reload()
    rules = node.host.run("nft", "list", "ruleset").stdout
    assert "ip saddr 192.0.2.0/24 accept" in rules and "ip6 saddr 2001:db8:7::/48 accept" in rules
    node.configure("[mesh]\ninterface = a}$b{*")
    node.reload()
    assert tables(node.host) == "table inet fourwire-a__b__\n"
    assert 'iifname "a}$b{\\*" accept' in node.host.run("nft", "list", "ruleset").stdout
