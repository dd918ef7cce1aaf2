"""ESP between real nodes: bad datagrams, kernels that refuse offloads, threads and slow wires."""

import os
import select
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from netlab import stop_processes, wait_for
from netlab.machine import build_library
from netlab.mesh import PORT
from netlab.util import family_of

SO_RCVBUF_MOST = 4 << 20
UDP_SEGMENT = 103
PATIENCE = 60


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """kernel(node, OLD=1) gives a node that is not yet up the oddities of kernels.c."""
    library = build_library(Path(__file__).with_name("kernels.c"), tmp_path_factory.mktemp("shim"))

    def apply(node, **settings):
        node.env.update({f"KERNEL_{name}": str(value) for name, value in settings.items()},
                        LD_PRELOAD=str(library))
    return apply


def make_nodes(mesh, names):
    return [mesh.node(name, mesh=f"address = 10.200.0.{n}") for n, name in enumerate(names, 1)]


def start_in_a_row(mesh, *nodes):
    wires = [mesh.lab.wire(a.host, b.host, ipv6=False) for a, b in zip(nodes, nodes[1:])]
    mesh.pair(*nodes)
    mesh.up(*nodes, only=["mesh"])
    mesh.wait_ping(nodes[0], nodes[-1])
    mesh.wait_ping(nodes[0], f"10.200.0.{len(nodes)}")
    return wires


def counts(node):
    status = node.json("mesh", "status")
    return {item["name"]: item["count"] for item in status["drops"] + status["counters"]}


def udp_pair(source, target, address):
    sender, receiver = (node.host.socket(family_of(address), socket.SOCK_DGRAM)
                        for node in (source, target))
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SO_RCVBUF_MOST)
    receiver.settimeout(PATIENCE)
    receiver.bind((address, 0))
    sender.connect(receiver.getsockname())
    return sender, receiver


def assert_tcp_crosses(source, target, address, size=2 << 20, streams=1):
    """Every stream both ways at once."""
    data = os.urandom(size)

    def send(end):
        end.sendall(data)
        end.shutdown(socket.SHUT_WR)

    with target.host.socket(family_of(address)) as listener:
        listener.bind((address, 0))
        listener.listen()
        ends = [source.host.socket(family_of(address)) for _ in range(streams)]
        for end in ends:
            end.connect(listener.getsockname())
        ends += [listener.accept()[0] for _ in range(streams)]
    with ThreadPoolExecutor(2 * len(ends)) as pool:
        for end in ends:
            end.settimeout(PATIENCE)
            pool.submit(send, end)
        assert all(pool.map(lambda end: end.makefile("rb").read() == data, ends))
    for end in ends:
        end.close()


def assert_udp_crosses(source, target, address):
    """One send of 40 datagrams, which a TUN that can takes as one GSO packet."""
    sender, receiver = udp_pair(source, target, address)
    with sender, receiver:
        datagrams = [os.urandom(1000) for _ in range(39)] + [b"short"]
        sender.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, 1000)
        sender.send(b"".join(datagrams))
        assert [receiver.recv(2000) for _ in datagrams] == datagrams


def host_counter(node, group, name):
    names, values = (line.split() for line in
                     Path(f"/proc/{node.host.pid}/net/snmp").read_text().splitlines()
                     if line.startswith(f"{group}:"))
    return int(values[names.index(name)])


@contextmanager
def stopped(pid):
    stop_processes(pid)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def check_bad_datagrams(mesh, a, b, wire):
    sender, receiver = udp_pair(a, b, "10.200.0.2")
    with wire.capture() as seen:
        sender.send(b"once" * 250)
        assert receiver.recv(2000) == b"once" * 250
        sealed_size = 16 + 20 + 8 + 1000 + 4 + 16
        real = wait_for(lambda: [f[42:] for f in seen.frames if len(f) == 42 + sealed_size])[0]
    assert b"once" * 2 not in seen

    # If a forgery moved the window this far, nothing real would get in again.
    ahead = real[:4] + struct.pack("!I", 0xfffffff0) + real[8:]
    bad = {"replayed": [real, real],
           "truncated": [b"", b"\x01", real[:8], real[:32], ahead[:-1]],
           "forged": [ahead, ahead[:-4], ahead[:16] + os.urandom(60000)],
           "unknown_spi": [bytes([real[0], real[1] ^ 1]) + real[2:]],
           "keepalives": [b"\xff"]}
    before = counts(b)
    with a.host.socket(kind=socket.SOCK_DGRAM) as stranger:
        for datagram in sum(bad.values(), []):
            stranger.sendto(datagram, (wire.b.address, PORT))
        wanted = {name: before[name] + len(datagrams) for name, datagrams in bad.items()}
        wait_for(lambda: all(count >= wanted.get(name, 0) for name, count in counts(b).items()),
                 f"the counts {wanted}")
        del wanted["unknown_spi"]  # nodes that dial each other at once may add one of their own
        assert wanted.items() <= counts(b).items()
        sender.send(b"next")
        assert receiver.recv(2000) == b"next"
        assert mesh.peer(b, a)["endpoint"] == f"{wire.a.address}:{PORT}"
        assert not select.select([stranger], [], [], 0)[0]

    before = counts(b)["nested"]
    sender.sendto(real, ("10.200.0.2", PORT))
    wait_for(lambda: counts(b)["nested"] == before + 1, "ESP inside the mesh to be dropped")


def check_narrow_wire(a, b, wire):
    assert counts(a)["offloads_refused"] == 0
    for end in wire.ends:
        end.host.ip(f"link set {end.interface} mtu 1300")
    assert_tcp_crosses(a, b, "10.200.0.2")
    assert counts(a)["offloads_refused"] > 0
    assert host_counter(b, "Ip", "ReasmOKs") > 1000
    for end in wire.ends:
        end.host.ip(f"link set {end.interface} mtu 1500")


def check_slow_wire(a, b, wire):
    """The bulk takes over 4 s to cross, and no more than one UDP batch of it is past overtaking."""
    bulk, receiver = udp_pair(a, b, "10.200.0.2")
    sparse = [a.host.socket(kind=socket.SOCK_DGRAM) for _ in range(3)]  # one may share its queue
    wire.shape(1)
    for _ in range(400):
        bulk.send(bytes(1300))
    for sender in sparse:
        sender.sendto(b"sparse", receiver.getsockname())
    assert b"sparse" in (receiver.recv(2000) for _ in range(300))
    wire.shape(None)


@pytest.mark.linux_only("UDP GSO, and a queue for each tunnel")
def test_bad_datagrams_and_bad_wires(mesh):
    a, b = make_nodes(mesh, "ab")
    wire, = start_in_a_row(mesh, a, b)
    check_bad_datagrams(mesh, a, b, wire)
    check_narrow_wire(a, b, wire)
    check_slow_wire(a, b, wire)


@pytest.mark.linux_only("offloads, and a kernel without IPv6 sockets")
def test_kernels_that_refuse_offloads(mesh, kernel):
    old, plain, fickle = make_nodes(mesh, ["old", "plain", "fickle"])
    kernel(old, OLD=1)
    kernel(fickle, FICKLE=1)
    start_in_a_row(mesh, old, plain, fickle)
    assert old.json("mesh", "status")["offloads"] in ("none", "libipsec-mb")
    for address in (mesh.address(fickle), "10.200.0.3"):
        assert_tcp_crosses(old, fickle, address)
        assert_udp_crosses(plain, fickle, address)
    assert_udp_crosses(plain, old, mesh.address(old))
    assert_udp_crosses(fickle, plain, "10.200.0.2")
    refused = {node.name: counts(node)["offloads_refused"] for node in (old, plain, fickle)}
    assert refused["old"] == refused["plain"] == 0 and refused["fickle"] >= 2
    for node in (old, plain, fickle):
        assert counts(node)["host_refused"] == 0
        assert host_counter(node, "Tcp", "InCsumErrors") == 0


def test_many_threads_keep_each_flow_in_order(mesh, kernel):
    a, b = make_nodes(mesh, "ab")
    for node in (a, b):
        kernel(node, CORES=8)
    start_in_a_row(mesh, a, b)
    assert_tcp_crosses(a, b, mesh.address(b), size=4 << 20, streams=3)

    flows = [udp_pair(a, b, "10.200.0.2") for _ in range(3)]
    for sender, _ in flows:
        sender.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, 1000)
    sends = [b"".join(struct.pack("!I996x", n) for n in range(first, first + 40))
             for first in range(0, 1200, 40)]
    # What piles up during the stop makes full batches, which call the other threads in.
    with stopped(b.pid("mesh")), stopped(a.pid("mesh")):
        for data in sends:
            for sender, _ in flows:
                sender.send(data)
    for sender, receiver in flows:
        numbers = []

        def has_ended():
            """A full queue may drop any datagram, so the last is sent until it arrives."""
            while select.select([receiver], [], [], 0)[0] and 1200 not in numbers[-1:]:
                numbers.extend(struct.unpack_from("!I", receiver.recv(2000)))
            sender.send(struct.pack("!I", 1200))
            return 1200 in numbers
        wait_for(has_ended, "the flow's end", PATIENCE)
        assert numbers == sorted(set(numbers)) and len(numbers) > 40
    assert counts(b)["forged"] == 0
