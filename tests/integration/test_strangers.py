"""A crowd costs a node bounded memory and a few lines of log, and keeps no peer out."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from calling import PORT, connect, curl, read_to_end, refusals, sockets, ticket_for, url
from footprint import assert_memory_is_bounded
from netlab import stop_processes, wait_for
from sending import start_send
from stranger import client_hello
from trees import MiB, assert_same, make_file

NAS, DESK, STRANGER, CROWD = "10.77.0.1", "10.77.0.2", "10.77.0.3", "10.77.128.0/21"
CALLS = "idle,garbage,half_hello,hello,slow_head,slow_body,forged_ticket"
PATIENCE_S = 120
UNPROVEN_S = 10


@pytest.fixture
def scene(lab):
    """Paired nodes `a` and `b` and a stranger, on a link where even plain requests are heard."""
    switch, hosts = lab.switch(), [lab.host(name) for name in ("nas", "desk", "stranger")]
    for host, address in zip(hosts, (NAS, DESK, STRANGER)):
        lab.attach(host, switch, "thunderbolt", f"{address}/16", ipv6=False)
    # Through one neighbour, as all namespaces share the kernel's table of them.
    hosts[0].ip(f"route add {CROWD} via {STRANGER}")
    hosts[2].ip(f"route add local {CROWD} dev lo")
    b, a = lab.node(hosts[0]), lab.node(hosts[1])
    a.pair(b)
    b.up(), a.up()
    stranger = hosts[2].spawn(sys.executable, Path(__file__).with_name("stranger.py"), CROWD, NAS,
                              b.json("peers")["peers"][0]["tls_sha256"], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, text=True, bufsize=1)

    def begin(kinds, count):
        print(kinds, count, file=stranger.stdin)

    def end():
        assert stranger.stdout.readline() == "done\n"

    yield SimpleNamespace(a=a, b=b, stranger=hosts[2], begin=begin, end=end)
    stranger.kill()
    stranger.communicate()


def state(node):
    return node.call("gateway", "state")


def datagrams_heard(node):
    counters = Path(f"/proc/{node.host.pid}/net/snmp").read_text()
    return int(re.search(r"(?m)^Udp: (\d+)", counters)[1])


@pytest.mark.plain_ipv4
def test_a_peer_gets_through_a_flood(scene):
    a, b, began = scene.a, scene.b, time.monotonic()
    source = make_file(a.files / "film", 2 * MiB)
    scene.begin("slow_tls_body", 300)
    scene.end()
    assert sum(each["stage"] == "request" and each["address"] != DESK
               for each in state(b)["connections"]) <= 128
    scene.begin(f"{CALLS},datagram,forged_beacon", 6000)
    wait_for(lambda: state(b)["accepted"] > 1000, "the flood", PATIENCE_S)
    # On a busy machine a probe can time out with no flood at all.
    wait_for(lambda: start_send(a, source).wait(None).code != 3, "the peer's job", PATIENCE_S)
    assert_same(source, b.inbox / "film")
    scene.end()
    wait_for(lambda: state(b)["accepted"] > 4500, "the rest of the flood", PATIENCE_S)
    assert datagrams_heard(b) > 100 and len(state(b)["connections"]) <= 1024
    assert {"too_many", "ticket"} <= set(refusals(b))
    assert [each["address"] for each in b.json("peers")["peers"][0]["endpoints"]] == [DESK]
    assert_memory_is_bounded(b)
    rations = len(refusals(b)) * (1 + (time.monotonic() - began) // 10)
    assert len(b.logs().splitlines()) < 50 + 21 * rations


@pytest.mark.plain_ipv4
def test_strangers_never_take_the_place_of_a_peer(scene):
    def is_answered_after_the_crowd():
        began, before = time.monotonic(), state(scene.b)["accepted"]
        with connect(scene.a, NAS) as oldest:
            scene.begin("idle", 1100)
            scene.end()
            wait_for(lambda: state(scene.b)["accepted"] > before + 1100, "the crowd", PATIENCE_S)
            oldest.sendall(b"GET /v1/health HTTP/1.1\r\nHost: nas\r\n\r\n")
            answer = read_to_end(oldest)
        assert answer or time.monotonic() - began > UNPROVEN_S
        return answer.startswith(b"HTTP/1.1 200")
    wait_for(is_answered_after_the_crowd, "a try within the deadline of a request", PATIENCE_S)


def greeted_behind_a_flood(scene, callers):
    """Queues 10 handshakes of each caller behind too many, and counts those that are answered."""
    with ExitStack() as stack:
        queued = {address: [stack.enter_context(each) for each in sockets(node, 10)]
                  for address, node in callers.items()}
        gateway, hello = scene.b.pid("gateway"), client_hello()
        stop_processes(gateway)
        scene.begin("half_hello", 900)
        scene.end()
        for address, connections in queued.items():
            for connection in connections:
                connection.bind((address, 0))
                connection.connect((NAS, PORT))
                connection.sendall(hello)
                connection.shutdown(socket.SHUT_WR)
        os.kill(gateway, signal.SIGCONT)
        return {address: sum(bool(read_to_end(each)) for each in connections)
                for address, connections in queued.items()}


def test_handshakes_are_rationed_except_where_a_peer_or_a_ticket_comes_from(scene):
    visitor, known = SimpleNamespace(host=scene.stranger, new_file=scene.a.new_file), "10.77.0.8"
    scene.stranger.ip(f"addr add {known}/16 dev tb0")
    assert curl(visitor, url("https", NAS, "/v1/files/inbox/x"), "-T-", "--interface", known,
                input="x", ticket=ticket_for(scene.a, NAS)).status == 201
    wait_for(lambda: not state(scene.b)["connections"], "the upload to end", PATIENCE_S)

    def is_rationed():
        greeted = greeted_behind_a_flood(scene, {DESK: scene.a, known: visitor, STRANGER: visitor})
        assert greeted[DESK] == greeted[known] == 10
        return greeted[STRANGER] < 10
    wait_for(is_rationed, "a flood that outruns the ration", PATIENCE_S)
