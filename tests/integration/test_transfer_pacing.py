"""BBR is set aside on a near wire only, and any other congestion control is left alone."""

import re

import pytest

from netlab import Unavailable, wait_for
from sending import start_send
from trees import MiB, make_file

DEFAULT = "/proc/sys/net/ipv4/tcp_congestion_control"


@pytest.mark.parametrize("default, rtt_ms, expected", [
    ("bbr", 0, {"cubic", "reno"}), ("bbr", 10, {"bbr"}), ("reno", 0, {"reno"}),
    ("reno", 10, {"bbr"})])
def test_the_congestion_control_at_both_ends(lab, default, rtt_ms, expected):
    hosts = lab.host("desk"), lab.host("nas")
    for host in hosts:
        for name in (*(expected & {"bbr"}), default):
            if host.run("tee", DEFAULT, input=name, check=False).returncode:
                raise Unavailable(f"a namespace of this kernel may not choose {name}")
    if rtt_ms:
        lab.long_wire(*hosts, rtt_ms)
    else:
        lab.wire(*hosts)
    a, b = (lab.node(host) for host in hosts)
    a.pair(b)
    for node in b, a:
        node.up()
    a.wait_route(b, "ethernet")
    start_send(a, make_file(a.files / "f", 8 * MiB), "--limit", "100K")

    def in_use(host):
        shown = host.run("ss", "-Hti", "state", "established").stdout
        return set(re.findall(r"\b(bbr|cubic|reno) ", shown))

    wait_for(lambda: any(route["streams"] > 2 for job in b.json("jobs")["jobs"]
                         for route in job["routes"]), "three streams")
    for host in hosts:
        # Any stream will do: a busy machine can make one handshake look far.
        assert in_use(host) & expected


def test_a_deep_buffer_on_a_slow_wire_brings_a_limit_for_the_streams(lab):
    hosts = lab.host("desk"), lab.host("nas")
    wire = lab.long_wire(*hosts, 20)
    a, b = (lab.node(host) for host in hosts)
    a.pair(b)
    for node in b, a:
        node.up()
    a.wait_route(b, "ethernet")
    wire.bottleneck(10, buffer_ms=1000)
    start_send(a, make_file(a.files / "f", 48 * MiB))
    # After the slash, ss shows the most that the socket may send.
    wait_for(lambda: re.search(r"pacing_rate \S+/", a.host.run("ss", "-Hti").stdout),
             "a limit on a stream's rate", 30)
