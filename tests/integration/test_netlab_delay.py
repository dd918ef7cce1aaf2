"""The lab's long wires. Only lower bounds are asserted, which no load can break."""

import socket
import time

import pytest


def round_trip(wire):
    with wire.a.host.socket() as probe:
        start = time.monotonic()
        with pytest.raises(ConnectionRefusedError):
            probe.connect((wire.b.address, 9))
        return time.monotonic() - start


def test_a_long_wire_delays_also_after_a_change_and_replugging(lab):
    wire = lab.long_wire(lab.host("a"), lab.host("b"), 40)
    assert min(round_trip(wire) for _ in range(2)) >= 0.04
    wire.delay(120, 10)
    assert round_trip(wire) >= 0.1
    wire.remove()
    wire.plug()
    assert min(round_trip(wire) for _ in range(2)) >= 0.1


def test_jitter_keeps_the_order(lab):
    wire = lab.long_wire(lab.host("a"), lab.host("b"), 20, 10)
    round_trip(wire)
    near, far = (end.host.socket(kind=socket.SOCK_DGRAM) for end in wire.ends)
    with near, far:
        far.bind(("", 9))
        for n in range(50):
            near.sendto(bytes([n]), (wire.b.address, 9))
        assert [far.recv(1)[0] for _ in range(50)] == list(range(50))


def test_a_bottleneck_spaces_frames_and_loses_them(lab):
    wire = lab.long_wire(lab.host("a"), lab.host("b"), 2)
    round_trip(wire)
    wire.bottleneck(1, buffer_ms=1000)
    near, far = (end.host.socket(kind=socket.SOCK_DGRAM) for end in wire.ends)
    with near, far:
        far.bind(("", 9))
        start = time.monotonic()
        for _ in range(10):
            near.sendto(bytes(1250), (wire.b.address, 9))
        for _ in range(10):
            far.recv(1)
        assert time.monotonic() - start >= 0.1
        wire.bottleneck(1, buffer_ms=1000, loss_percent=100)
        near.sendto(b"lost", (wire.b.address, 9))
        far.settimeout(0.1)
        with pytest.raises(socket.timeout):
            far.recv(1)
