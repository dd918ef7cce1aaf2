"""The mesh on hostile paths: one that blocks UDP, one that is narrow, and one that marks ECN."""

import socket
import struct

import pytest

from netlab import wait_for
from netlab.crossing import Crossing
from netlab.mesh import INTERFACE, PORT
from sending import by_link, carried, send, start_send
from trees import MiB, assert_same, make_file

INFORMATIONAL = "@th,64,32 0 @th,240,8 37"  # for nftables


def counter(node, name):
    status = node.json("mesh", "status")
    return next(each["count"] for each in status["counters"] + status["drops"]
                if each["name"] == name)


def test_a_hotel_that_allows_only_port_443_and_then_more(mesh):
    scene = Crossing(
        mesh, nas="tcp_port = 443\nexit = true\nannounce = default\naddress = 198.18.0.2",
        laptop="accept_routes = true\naddress = 198.18.0.1")
    laptop, nas = scene.laptop, scene.nas
    nas.host.sysctl("net.ipv4.ip_unprivileged_port_start", 443)
    only_443 = "tcp dport 443 accept; tcp sport 443 accept; "
    scene.filter(only_443 + "drop")
    mesh.up(laptop, nas)
    laptop.wait_route(nas, "mesh")
    assert f"to {scene.home}:443 over TCP" in laptop.run("mesh", "status").out
    # The default route now leads into the mesh, and the tunnel's own connection must not follow.
    wait_for(lambda: mesh.device_for(laptop, scene.home) == INTERFACE, "the route", every=0.1)
    assert list(by_link(send(laptop, make_file(laptop.files / "up", 8 * MiB)))) == ["mesh"]
    assert_same(laptop.files / "up", nas.inbox / "up")

    scene.filter("tcp dport 443 counter reject with tcp reset; " + only_443 + "drop")
    wait_for(lambda: not mesh.ping(laptop, nas, timeout=0.2), "the connection to be reset")
    scene.filter(only_443 + "drop")
    mesh.wait_ping(nas, laptop)
    before = mesh.peer(laptop, nas)
    assert before["transport"] == mesh.peer(nas, laptop)["transport"] == "tcp"

    scene.wires[1].shape(40)
    sending = nas.start("send", make_file(nas.files / "down", 6 * MiB), "laptop:")
    scene.filter("")
    for node, other in (laptop, nas), (nas, laptop):
        mesh.wait(node, other, transport="udp")
    sending.wait()
    assert_same(nas.files / "down", laptop.inbox / "down")
    assert mesh.peer(laptop, nas)["sessions"] == before["sessions"]


def is_closed(caller, timeout=30):
    caller.settimeout(timeout)
    try:
        return caller.recv(1) == b""
    except ConnectionError:
        return True
    except (TimeoutError, BlockingIOError):
        return False


def test_strangers_on_the_tcp_port_are_bounded_and_keep_no_peer_out(mesh):
    scene = Crossing(mesh, family=6)
    laptop, nas = scene.laptop, scene.nas
    from_nas = f"ip6 saddr {scene.home} meta l4proto udp"
    scene.filter(f"{from_nas} {INFORMATIONAL} counter; {from_nas} drop")
    with nas.host.socket() as other_program:
        other_program.bind(("", PORT))
        other_program.listen()
        mesh.up(nas, only=["mesh"])
        assert f"cannot listen on TCP port {PORT}" in nas.run("mesh", "status").out
    nas.reload()

    def call(says):
        caller = laptop.host.socket(socket.AF_INET6)
        caller.connect((scene.home, PORT))
        try:
            caller.sendall(says)
        except ConnectionError:
            pass
        return caller
    unknown_spi = struct.pack("!HI", 1002, 0x12345678) + bytes(996)
    for says in (b"GET / HTTP/1.1\r\n\r\n", b"IKETCP\0\1", b"IKETCP" + unknown_spi * 70):
        with call(says) as caller:
            assert is_closed(caller)
    idle = [call(b"IKETCP\xff\xff") for _ in range(20)]
    assert all(is_closed(caller) for caller in idle[:4])
    assert not any(is_closed(caller, 0) for caller in idle[4:])
    assert counter(nas, "tcp_refused") == 7

    mesh.up(laptop, only=["mesh"])
    mesh.wait(laptop, nas, state="up", transport="tcp")
    # UDP passes one way only. The NAS answers a try at it, and must not take that for a move.
    wait_for(lambda: "packets 0" not in scene.router.run("nft", "list table inet path").stdout,
             "an answer over UDP", every=0.1)
    assert mesh.peer(nas, laptop)["transport"] == "tcp"
    idle += [call(b"") for _ in range(20)]
    mesh.wait_ping(nas, laptop, size=3000)
    assert mesh.peer(laptop, nas)["sessions"] == 1
    for caller in idle:
        caller.close()

    # An answer to a caller inside the mesh would take the way of the tunnel's own packets.
    with scene.wires[1].capture() as outside, laptop.host.socket(socket.AF_INET6) as inside:
        inside.settimeout(0.3)
        assert inside.connect_ex((mesh.address(nas), PORT))
    assert socket.inet_pton(socket.AF_INET6, mesh.address(nas)) not in outside

    nas.configure("[mesh]\ntcp_port = off")
    nas.reload()
    with pytest.raises(ConnectionRefusedError):
        call(b"")


@pytest.mark.parametrize("family, inner", [(4, 1218), (6, 1198)])
def test_a_path_of_1280_bytes_that_drops_icmp_and_fragments(mesh, family, inner):
    scene = Crossing(mesh, family)
    laptop, nas = scene.laptop, scene.nas
    scene.narrow(1280)
    mesh.up(laptop, nas)
    for node, other in (laptop, nas), (nas, laptop):
        mesh.wait(node, other, mtu=inner, transport="udp")
    assert f"MTU {inner}" in laptop.run("mesh", "status").out
    laptop.wait_route(nas, "mesh")
    before = counter(laptop, "split")
    send(laptop, make_file(laptop.files / "film", 8 * MiB))
    assert_same(laptop.files / "film", nas.inbox / "film")
    assert counter(laptop, "split") == before
    for size in (1232, 1352, 5000):
        mesh.wait_ping(laptop, nas, size=size)
    assert counter(laptop, "split") > before

    if family == 4:
        scene.wires[1].shape(40)
        sending = start_send(laptop, make_file(laptop.files / "more", 4 * MiB))
        carried(scene.wires[1], MiB, sending)
        scene.narrow(900)
        sending.wait()
        assert_same(laptop.files / "more", nas.inbox / "more")
        mesh.wait(laptop, nas, mtu=838)


@pytest.mark.parametrize("family", [4, 6])
def test_ecn_is_copied_out_and_marks_are_copied_in(mesh, family):
    scene = Crossing(mesh, family)
    laptop, nas = scene.laptop, scene.nas
    mesh.up(laptop, nas, only=["mesh"])
    mesh.wait(laptop, nas, state="up", ecn=True)
    mesh.wait_ping(laptop, nas)
    # Some kernels ignore the one-byte write that `ip6 ecn set ce` makes.
    ip, mark = ("ip6", "@nh,0,16 set 0x6030") if family == 6 else ("ip", "ip ecn set ce")
    with laptop.host.socket(socket.AF_INET6, socket.SOCK_DGRAM) as sender, \
            nas.host.socket(socket.AF_INET6, socket.SOCK_DGRAM) as receiver:
        receiver.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVTCLASS, 1)
        receiver.bind(("::", 7000))

        def cross(*fields):
            """Sends one datagram with each field, and gives the fields of those that arrive."""
            for field in fields:
                sender.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_TCLASS, field)
                sender.sendto(bytes(700), (mesh.address(nas), 7000))
            sender.sendto(b"end", (mesh.address(nas), 7000))
            arrived = []
            while (got := receiver.recvmsg(1000, 64))[0] != b"end":
                arrived.append(struct.unpack("i", got[1][0][2])[0])
            return arrived
        assert cross(0, 1, 2, 3) == [0, 1, 2, 3]
        scene.filter(f"{ip} ecn ect0 {mark}")
        assert cross(0, 1, 2, 2, 0) == [0, 1, 3, 3, 0]
        scene.filter(f"udp length > 700 {mark}")
        assert cross(0, 1) == [3]
