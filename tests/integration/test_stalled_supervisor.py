"""A node works on while its log cannot be written, and after it was suspended."""

import fcntl
import json
import os
import pty
import re
import resource
import signal
import socket
import termios
import time

import msgpack
import pytest
import zmq

from netlab import wait_for
from netlab.node import SERVICES
from test_supervisor import all_pids, install_with
from trees import MiB, assert_same, make_file

DROPPED = r"warn: dropped (\d+) log lines"
CALLS = 3000  # whose lines are more than a pipe and the queue hold


@pytest.fixture
def node(lab):
    """Not yet running. It logs a line for each call."""
    return lab.node(lab.host("desk"), config="[node]\nlog_level = debug")


def ping_often(node, service="router", calls=CALLS):
    """Each must be answered."""
    folder = os.open(node.home / "run", os.O_RDONLY)
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.linger, dealer.rcvtimeo = 0, 10000
        dealer.connect(f"ipc:///proc/self/fd/{folder}/{service}.calls")
        for number in range(calls):
            dealer.send(msgpack.packb({"version": 1, "id": number, "method": "ping",
                                       "job": "f" * 32}))
            assert not msgpack.unpackb(dealer.recv()).get("fault")
    os.close(folder)


def pings_accounted_for(log):
    return log.count("job=" + "f" * 32) + sum(map(int, re.findall(DROPPED, log)))


def test_services_work_while_the_supervisor_is_stopped_and_count_their_dropped_lines(make_pair):
    pair = make_pair("ethernet", b_config="[node]\nlog_level = debug")
    pids = all_pids(pair.b)
    os.kill(pids[0], signal.SIGSTOP)
    try:
        for service in ("transfer", "gateway"):
            ping_often(pair.b, service)
        source = make_file(pair.a.files / "clip", MiB)
        pair.a.run("send", source, "nas:")
        assert "supervisor does not answer" in pair.b.run("status").err
    finally:
        os.kill(pids[0], signal.SIGCONT)
    assert_same(source, pair.b.inbox / "clip")
    wait_for(lambda: pings_accounted_for(pair.b.logs("transfer")) >= CALLS, "the count", every=0.1)
    assert re.search(DROPPED, pair.b.logs("transfer")) and all_pids(pair.b) == pids


def unread_pipe():
    return os.pipe()


def unread_socket():
    return [end.detach() for end in socket.socketpair()]


def paused_terminal():
    outer, inner = pty.openpty()
    termios.tcflow(inner, termios.TCOOFF)
    return outer, inner


@pytest.mark.parametrize("output", [unread_pipe, unread_socket, paused_terminal])
@pytest.mark.parametrize("command", [["fourwire", "up"], ["fourwire-router"]], ids=["up", "alone"])
def test_a_blocked_standard_error_holds_up_neither_calls_nor_the_stop(node, command, output):
    reader, writer = output()
    running = node.start(*command[1:], program=command[0], stderr=writer)
    wait_for(lambda: node.run("status", "router", code=None).code == 0, "the router")
    ping_often(node)
    if "up" in command:
        node.kill("router")
        wait_for(lambda: node.services()["router"]["restarts"], "a restart")
    running.signal(signal.SIGTERM)
    running.wait(timeout=15)
    assert not fcntl.fcntl(writer, fcntl.F_GETFL) & os.O_NONBLOCK  # others may share it
    os.close(reader)
    os.close(writer)


def test_lines_lost_to_a_full_disk_are_counted_once_there_is_room(node):
    state = node.home / "state"
    node.host.tmpfs(state, "256k")
    pids = all_pids(node.up())
    node.host.run("sh", "-c", f"! cat /dev/zero >{state}/filler")
    ping_often(node, calls=200)
    assert all_pids(node) == pids
    node.host.run("rm", state / "filler")
    node.run("status")
    wait_for(lambda: re.search(DROPPED, node.logs()), "the count")
    assert pings_accounted_for(node.logs()) >= 200
    assert all(len(re.findall(r"\dZ ", line)) == 1 for line in node.logs().splitlines())


def suspend(pids, seconds):
    """The first is the last to stop and the first to go on."""
    for pid in reversed(pids):
        os.kill(pid, signal.SIGSTOP)
    time.sleep(seconds)
    for pid in pids:
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.3)


def test_a_suspended_node_kills_no_service_and_fails_no_call(lab):
    """One long wait serves a node that runs, one that starts, one that stops, and a caller."""
    running, starting, stopping = (lab.node(lab.host(name)) for name in ("a", "b", "c"))
    pids = all_pids(running.up())
    script = """echo $$ >"$FOURWIRE_HOME/pid"
        trap 'echo $$ >"$FOURWIRE_HOME/pid"; sleep 1; sleep 1; exit' TERM
        until [ -e "$FOURWIRE_HOME/go" ]; do sleep 0.1; done
        notify READY=1
        while sleep 0.1; do notify WATCHDOG=1; done"""

    def script_of(node):
        path = node.home / "pid"
        return int(wait_for(lambda: path.exists() and path.read_text(), "the script"))
    ups = [node.start("up", program=install_with(node, "router", script))
           for node in (starting, stopping)]
    scripts = [script_of(starting), script_of(stopping)]
    (stopping.home / "go").touch()
    wait_for(lambda: "supervisor info: ready" in ups[1].so_far().err)
    os.kill(pids[2], signal.SIGSTOP)
    call = running.start("debug", "call", SERVICES[1], "ping")
    (stopping.home / "pid").unlink()
    ups[1].signal(signal.SIGTERM)
    script_of(stopping)
    time.sleep(0.3)
    suspend([call.pid, *(up.pid for up in ups), *pids, *scripts], 35)
    assert json.loads(call.wait().out)["pid"] == pids[2]
    assert "killing it" not in ups[1].wait().err
    (starting.home / "go").touch()
    wait_for(lambda: "supervisor info: ready" in ups[0].so_far().err)
    ups[0].signal(signal.SIGTERM)
    ups[0].wait()
    assert all_pids(running) == pids


def test_nodes_start_and_work_with_256_descriptors(make_pair):
    pair = make_pair("thunderbolt", "wifi", up=False)

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    for node in (pair.a, pair.b):
        node.run("up", "--detach", preexec_fn=limit)
    pair.a.wait_route(pair.b, "thunderbolt")
    assert resource.prlimit(pair.b.pid("gateway"), resource.RLIMIT_NOFILE) == (256, 256)
    sources = [make_file(pair.a.files / f"clip{number}", MiB) for number in range(8)]
    for job in [pair.a.start("send", source, "nas:", preexec_fn=limit) for source in sources]:
        job.wait()
    for source in sources:
        assert_same(source, pair.b.inbox / source.name)
    pair.b.reload()


@pytest.mark.linux_only("elsewhere ZeroMQ aborts, and the service is restarted")
def test_a_service_with_no_descriptor_left_answers_a_call_once_it_has_one(node):
    pid = node.up().pid("router")
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (len(os.listdir(f"/proc/{pid}/fd")) // 2,
                                                   limits[1]))
    call = node.start("debug", "call", "router", "ping")
    time.sleep(0.5)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert call.wait().json["pid"] == pid
