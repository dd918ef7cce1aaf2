"""One measurement of one tunnel."""

import itertools
import json
import math
import os
import select
import socket
import struct
import subprocess
import time
from dataclasses import dataclass
from typing import Any, Callable, TypeVar

from netlab import LabError, wait_for
from netlab.node import BUILD

from .tunnels import Tunnel

T = TypeVar("T")
DIRECTIONS: dict[str, list[str]] = {"out": [], "in": ["--reverse"], "both": ["--bidir"]}
PING_EVERY = 0.004
MARGIN = 0.15  # seconds at each end of a run in which nothing is sampled
STARTED_BYTES = 50_000  # more than it takes to set a run up
SO_TIMESTAMPNS = 35
_ports = itertools.count(5201)


@dataclass(frozen=True)
class Test:
    streams: int
    direction: str

    def __str__(self) -> str:
        return f"{self.streams} stream{'s' * (self.streams > 1)}, {self.direction}"


@dataclass
class Saturated:
    gbits: float
    round_trips: list[float]  # in ms, and infinite for a lost ping

    def percentile(self, share: float) -> float:
        return sorted(self.round_trips)[math.ceil(share * len(self.round_trips)) - 1]


def _stop(*processes: "subprocess.Popen[Any]") -> None:
    for process in processes:
        process.kill()
        process.communicate()


def _read_until(process: "subprocess.Popen[str]", words: str) -> None:
    assert process.stdout
    if not any(words in line for line in process.stdout):
        raise LabError(f"{process.args!r} ended before it said {words!r}")


def during_tcp(tunnel: Tunnel, test: Test, seconds: int, sample: Callable[[float], T],
               gbits: float = 0) -> tuple[float, T]:
    """Gbit/s received, both ways together, and what sample(seconds) gave in the meantime."""
    port, ways = next(_ports), 2 if test.direction == "both" else 1
    server = tunnel.far.spawn("iperf3", "-s", "-1", "-i0", "--forceflush", "-p", port,
                              stdout=subprocess.PIPE, text=True)
    _read_until(server, "listening")
    wire = tunnel.wires[0]
    idle = wire.bytes()
    client = tunnel.near.spawn(
        "iperf3", "-J", "-i0", "-C", "cubic", "-c", tunnel.address, "-p", port, "-t", seconds,
        "-P", test.streams, "-b", int(gbits * 1e9 / test.streams / ways), "--connect-timeout", 5000,
        *DIRECTIONS[test.direction], stdout=subprocess.PIPE, text=True)
    try:
        wait_for(lambda: wire.bytes() > idle + STARTED_BYTES, f"iperf3 to start {test}", every=0.01)
        time.sleep(MARGIN)
        before = wire.bytes()
        sampled = sample(seconds - 2 * MARGIN)
        meanwhile = wire.bytes() - before
        report = json.loads(client.communicate(timeout=seconds + 30)[0])
    except subprocess.TimeoutExpired as error:
        raise LabError(f"iperf3 did not finish {test}") from error
    finally:
        _stop(*(process for process in (client, server) if process.returncode is None))
    if "error" in report:
        raise LabError(f"iperf3, {test}: {report['error']}")
    if meanwhile < (wire.bytes() - idle) / 4:
        raise LabError(f"{test}: the sample missed the load")
    sums = ["sum_received", "sum_received_bidir_reverse"][:ways]
    return sum(report["end"][name]["bits_per_second"] for name in sums) / 1e9, sampled


def _ping(probe: socket.socket, address: str, seconds: float) -> list[int]:
    """When each request left. The answers wait in the socket, stamped by the kernel."""
    sent: list[int] = []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        request = struct.pack("!BxxxI56x", 128, len(sent))
        sent.append(time.time_ns())
        probe.sendto(request, (address, 0))
        time.sleep(PING_EVERY)
    return sent


def saturate(tunnel: Tunnel, test: Test, seconds: int) -> Saturated:
    with tunnel.near.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) as probe:
        probe.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        gbits, sent = during_tcp(tunnel, test, seconds, lambda t: _ping(probe, tunnel.address, t))
        round_trips = [math.inf] * len(sent)
        while select.select([probe], [], [], 0)[0]:
            reply, stamps, _, _ = probe.recvmsg(2048, 64)
            kind, number = struct.unpack_from("!BxxxI", reply)
            if kind == 129 and number < len(sent):
                whole, nanoseconds = struct.unpack("ll", stamps[0][2])
                round_trips[number] = (whole * 10**9 + nanoseconds - sent[number]) / 1e6
    return Saturated(gbits, round_trips)


def _busy_cores(seconds: float) -> float:
    """From idle time, which the kernel measures; it only samples busy time, at each tick."""
    def idle() -> float:
        with open("/proc/stat") as stat:
            _, _, _, resting, waiting, _, _, stolen = map(int, stat.readline().split()[1:9])
        return (resting + waiting + stolen) / os.sysconf("SC_CLK_TCK")
    before, start = idle(), time.monotonic()
    time.sleep(seconds)
    return (os.cpu_count() or 1) - (idle() - before) / (time.monotonic() - start)


def cores_per_gbit(tunnel: Tunnel, test: Test, seconds: int, offered: float) -> float:
    """Of the whole machine: both ends, their kernels and iperf3."""
    gbits, cores = during_tcp(tunnel, test, seconds, _busy_cores, offered)
    return cores / gbits if gbits else math.inf


def packets_a_second(tunnel: Tunnel, seconds: int) -> float:
    """64-byte packets that reach a program at the far end."""
    flood, port = BUILD / "bench/flood", next(_ports)
    counter = tunnel.far.spawn(flood, "count", tunnel.address, port, seconds * 1000,
                               stdout=subprocess.PIPE, text=True)
    _read_until(counter, "ready")
    tunnel.near.run(flood, "send", tunnel.address, port, seconds * 1000 + 200, timeout=seconds + 30)
    return float(counter.communicate(timeout=30)[0])
