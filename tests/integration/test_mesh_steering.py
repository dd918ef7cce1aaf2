"""Policies, exits and `mesh trace`, on real nodes:

        c
        |
    a - b - d - outside
     \\_____/

The plain route from a to the outside is the direct link to d, so whatever leaks arrives.
Neither a nor d relays while that link is there, so no delay can move a path between waypoints.
"""

import os
import socket
import threading
from collections import Counter
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from netlab import wait_for
from netlab.util import family_of

FAR4, FAR6 = "198.51.100.1", "2001:db8:7::1"
EXIT4, EXIT6 = "198.51.100.2", "2001:db8:7::2"
IP_MTU_DISCOVER, DONT, DO = 10, 0, 2
REPORT_ERRORS = {socket.AF_INET: (socket.IPPROTO_IP, 11),
                 socket.AF_INET6: (socket.IPPROTO_IPV6, 25)}
LARGE = 900  # bytes of data; nothing else on these wires is as large, but for MTU probes
PROBE = 1400


def policies(via, exit="d"):
    return "".join(f"[policy {name}]\nto = {to}\nvia = {via}\nexit = {exit}\n"
                   for name, to in [("four", "198.51.100.0/24"), ("six", "2001:db8:7::/48")])


def build(mesh, via, nat="true", shortcut=True):
    a = mesh.node("a", "address = 10.99.0.1\naccept_routes = true\n" + "relay = false" * shortcut)
    b, c = mesh.node("b", "address = 10.99.0.2"), mesh.node("c")
    d = mesh.node("d", f"announce = 198.51.100.0/24, 2001:db8:7::/48\n"
                       f"exit = true\nnat = {nat}\nrelay = false\naccept_routes = true")
    wires = {(x, y): mesh.link(x, y) for x, y in [(a, b), (b, c), (b, d), *[(a, d)] * shortcut]}
    outside = mesh.lab.host("outside")
    uplink = mesh.lab.wire(d.host, outside, addresses=[[f"{EXIT4}/24", f"{EXIT6}/64"],
                                                       [f"{FAR4}/24", f"{FAR6}/64"]])
    mesh.pair(a, b, c, d)
    plain = a.config.read_text()
    a.configure(policies(via))
    mesh.up(a, b, c, d, only=["mesh"])
    for x, y in [(a, b), (a, c), (a, d), (b, d)]:
        mesh.wait_ping(x, y)
    if shortcut:  # a ping may have gone through b
        wait_for(lambda: mesh.peer(a, d)["sessions"], "the direct tunnel")
    return SimpleNamespace(a=a, b=b, c=c, d=d, outside=outside, uplink=uplink, wires=wires,
                           plain=plain)


class Flow:
    """Datagrams from one host to an address of another."""

    def __init__(self, source, target, address):
        self.near = source.socket(family_of(address), socket.SOCK_DGRAM)
        self.far = target.socket(family_of(address), socket.SOCK_DGRAM)
        self.far.bind((address, 0))
        self.near.connect(self.far.getsockname())

    def cross(self, size):
        """Returns the source that the far end saw."""
        data = os.urandom(size)
        self.near.send(data)
        arrived, source = self.far.recvfrom(2000)
        assert arrived == data
        return source

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.near.close()
        self.far.close()


def crossings(net, action):
    """How many large frames `action` puts on each wire, in each direction."""
    with ExitStack() as stack:
        captures = {ends: stack.enter_context(wire.capture()) for ends, wire in net.wires.items()}
        action()
    seen = Counter()
    for (x, y), capture in captures.items():
        mac = x.host.interface(net.wires[x, y].a.interface)["address"]
        for frame in capture.frames:
            if LARGE < len(frame) < PROBE:
                seen[x.name + y.name if frame[6:12].hex(":") == mac else y.name + x.name] += 1
    return seen


def trace(node, *args):
    """One in which every hop answered in time."""
    def attempt():
        found = node.json("mesh", "trace", *args, code=None)
        return found if all(hop["name"] for hop in found["hops"]) else None
    return wait_for(attempt, "a trace without gaps", 60)


def hops(node, *args):
    return [hop["name"] for hop in trace(node, *args)["hops"]]


def drops(node):
    return {row["name"]: row["count"] for row in node.json("mesh", "status")["drops"]}


def echo_stream(net, far, size):
    """Sends `size` bytes to the outside and back over TCP; returns the sender's MSS."""
    data = os.urandom(size)
    with net.outside.socket(family_of(far)) as listener, net.a.host.socket(family_of(far)) as near:
        listener.bind((far, 0))
        listener.listen()
        near.connect(listener.getsockname())

        def serve():
            with listener.accept()[0] as accepted, accepted.makefile("rb") as stream:
                accepted.sendall(stream.read(size))
        server = threading.Thread(target=serve, daemon=True)
        server.start()
        near.sendall(data)
        with near.makefile("rb") as stream:
            assert stream.read() == data
        server.join()
        return near.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG)


def test_a_policy_is_followed_hop_by_hop_and_a_dead_waypoint_leaks_nothing(mesh):
    net = build(mesh, "b, c, b")
    for far, translated in [(FAR4, EXIT4), (FAR6, EXIT6)]:
        mesh.wait_ping(net.a, far)
        with Flow(net.a.host, net.outside, far) as flow:
            seen = crossings(net, lambda: [flow.cross(LARGE) for _ in range(5)])
            assert seen == {"ab": 5, "bc": 5, "cb": 5, "bd": 5}
            source = flow.cross(1)
            assert source[0] == translated

            def answer():
                flow.far.sendto(bytes(LARGE), source)
                assert flow.near.recv(2000) == bytes(LARGE)
            assert crossings(net, answer) in ({"da": 1}, {"db": 1, "ba": 1})
        assert hops(net.a, far) == ["b", "c", "b", "d", far]

    shown = net.a.run("mesh", "trace", FAR6).out
    assert "policy six" in shown and "b > c > b > d" in shown and "reached" in shown
    plain = trace(net.a, "c")
    assert [hop["name"] for hop in plain["hops"]] == ["b", "c"]
    assert all(hop["rtt_ms"] > 0 for hop in plain["hops"])
    assert not plain["policy"] and plain["route"].endswith("/64") and "through b" in plain["why"]
    wait_for(lambda: (mesh.peer(net.a, net.c)["rtt_ms"] or 0) > 0, "the relayed round trip")

    net.c.down()
    mesh.wait(net.b, net.c, state="down")
    mesh.wait(net.a, net.c, state="down")
    with net.uplink.capture() as outside:
        for far in (FAR4, FAR6):
            with Flow(net.a.host, net.outside, far) as flow:
                flow.near.setsockopt(*REPORT_ERRORS[family_of(far)], 1)
                flow.near.send(b"steered")
                with pytest.raises(OSError, match="unreachable"):
                    flow.near.recv(1)
            assert trace(net.a, far)["problem"] == "b has no route to the next segment"
        net.a.config.write_text(net.plain)
        net.a.reload()
        mesh.wait_ping(net.a, FAR4)
        with Flow(net.a.host, net.outside, FAR4) as flow:
            flow.near.send(b"unsteered, so seen")
            assert flow.far.recv(100)
    assert b"unsteered, so seen" in outside
    assert not [frame for frame in outside.frames if frame.endswith(b"steered")]
    assert drops(net.b)["no_route"] >= 4


def test_full_size_packets_cross_eight_segments_to_an_exit_without_nat(mesh):
    net = build(mesh, "b, c, b, a, b, c, b", nat="false", shortcut=False)
    net.outside.ip(f"route add 10.99.0.0/24 via {EXIT4}", f"route add fdf4::/16 via {EXIT6}")
    for far, own, header in [(FAR4, "10.99.0.1", 20), (FAR6, mesh.address(net.a), 40)]:
        mesh.wait_ping(net.a, far)
        with Flow(net.a.host, net.outside, far) as flow:
            for discovery in (DO, DONT):
                flow.near.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, discovery)
                assert flow.cross(1400 - header - 8)[0] == own
            seen = crossings(net, lambda: flow.cross(LARGE))
            assert seen == {"ab": 2, "bc": 2, "cb": 2, "ba": 1, "bd": 1}
        assert 1000 < echo_stream(net, far, 1 << 20) <= 1400 - 176 - header - 20
        assert hops(net.a, far) == ["b", "c", "b", "a", "b", "c", "b", "d", far]
    assert drops(net.d)["fragments"] == 0


def test_a_policy_from_the_mesh_address_takes_sockets_that_bind_none(mesh):
    net = build(mesh, "b")
    a, plain = net.a, net.wires[net.a, net.b].a.interface
    a.host.ip(f"route add 198.51.100.0/24 via 192.0.2.1 dev {plain} onlink",
              f"route add 2001:db8:7::/48 via fe80::1 dev {plain}")
    a.config.write_text(net.plain + "[mesh]\naccept_routes = false\n" + "".join(
        f"[policy p{n}]\nfrom = {source}\nvia = b\nexit = d\n"
        for n, source in enumerate(["10.99.0.1", mesh.address(a)])))
    a.reload()
    for far, exit in [(FAR4, EXIT4), (FAR6, EXIT6)]:
        mesh.wait_ping(a, far)
        with a.host.socket(family_of(far), socket.SOCK_DGRAM) as near, \
                net.outside.socket(family_of(far), socket.SOCK_DGRAM) as listener:
            listener.bind((far, 0))
            near.sendto(b"unbound", listener.getsockname())
            assert listener.recvfrom(100)[1][0] == exit


def test_policies_reload_without_dropping_tunnels(mesh):
    net = build(mesh, "b")
    a = net.a

    def sessions():
        return [peer["sessions"] for peer in a.json("mesh", "status")["peers"]]
    mesh.wait_ping(a, FAR6)
    assert hops(a, FAR6) == ["b", "d", FAR6]
    before = sessions()
    a.config.write_text(net.plain + policies("c"))
    a.reload()
    assert hops(a, FAR4) == ["b", "c", "b", "d", FAR4]

    for bad, cause in [("nobody", "nobody"), (", ".join("bc" * 8), "15")]:
        text = net.plain + policies(bad)
        a.config.write_text(text)
        line = text.splitlines().index(f"via = {bad}") + 1
        refusal = a.run("reload", code=2).err
        assert f"line {line}" in refusal and cause in refusal
        assert hops(a, FAR6) == ["b", "c", "b", "d", FAR6]

    lan = "[mesh]\nannounce = 192.0.2.0/24\n[policy lan]\nfrom = 192.0.2.0/24\nvia = c\nexit = d\n"
    a.config.write_text(net.plain + lan + policies("b"))
    a.reload()
    assert hops(a, FAR4, "--from", "192.0.2.20") == ["b", "c", "b", "d", FAR4]
    assert hops(a, FAR4) == ["b", "d", FAR4]

    a.config.write_text(net.plain + policies("b", exit="c"))
    a.reload()
    assert trace(a, FAR6)["problem"].startswith("c refuses it")
    assert drops(net.c)["forbidden"] > 0
    assert sessions() == before

    for args, code, said in [(["nobody"], 2, "neither a paired node nor an address"),
                             (["x" * 64], 2, "63 bytes"), (["ff02::1"], 2, "multicast"),
                             ([FAR6, "--from", "10.99.0.1"], 2, "not an IPv6 address"),
                             (["fdf4::1"], 3, "no route"), (["a"], 0, "own address")]:
        assert said in a.run("mesh", "trace", *args, code=code).text
    assert "no IPv4 address" in net.c.run("mesh", "trace", FAR4, code=2).text
    wait_for(lambda: "accept_routes is off" in net.c.json("mesh", "trace", FAR6, code=None)["why"],
             "c to learn the route")
