"""up, down, status and logs."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from netlab import stop_processes, wait_for
from netlab.node import BUILD, PORTABLE, SERVICES
from trees import MiB, assert_same, make_file


def is_alive(pid):
    return os.path.exists(f"/proc/{pid}/fd/2")


def all_pids(node):
    status = node.json("status")
    pids = [status["supervisor"]["pid"], *(state["pid"] for state in status["services"].values())]
    assert all(map(is_alive, pids))
    return pids


def wait_state(node, service, timeout=15, **wanted):
    def check():
        state = node.services()[service]
        return state if wanted.items() <= state.items() else None
    return wait_for(check, f"{service} to be {wanted}", timeout, every=0.05)


@pytest.fixture
def node(lab):
    """Not yet running, on a host with one wire."""
    host = lab.host("desk")
    lab.wire(host, lab.host("other"), "ethernet")
    return lab.node(host)


def install_with(node, service, script):
    """A copy of the programs in which a shell script stands in for one service."""
    # The portable build's header: a size under 256, in little-endian order, and no descriptor.
    header = r"\\$(printf %o ${#1})\0\0\0" if PORTABLE else ""
    notify = f'notify() {{ printf "{header}%s" "$1" >&"$FOURWIRE_NOTIFY_FD"; }}'
    folder = node.files / "bin"
    folder.mkdir()
    shutil.copy(BUILD / "bin/fourwire", folder)
    for name in SERVICES:
        if name != service:
            (folder / f"fourwire-{name}").symlink_to(BUILD / f"bin/fourwire-{name}")
    if script:
        (folder / f"fourwire-{service}").write_text(f"#!/bin/bash\n{notify}\n{script}\n")
        (folder / f"fourwire-{service}").chmod(0o755)
    return folder / "fourwire"


def test_up_makes_the_node_and_down_stops_it_in_order(lab):
    node = lab.blank_node(lab.host("desk"))
    assert node.json("status", code=3)["services"]["gateway"]["pid"] is None
    assert "already down" in node.run("down").out
    node.up()
    assert (node.home / "key.pem").exists()
    assert {name: (state["state"], state["restarts"]) for name, state in node.services().items()
            } == dict.fromkeys(SERVICES, ("ready", 0))
    pids = all_pids(node)
    assert node.json("up", "--detach") == {"ok": True, "started": False, "pid": pids[0]}
    assert "already up" in node.run("up", code=1).err
    node.down()
    assert not any(map(is_alive, pids))
    assert re.findall(r"(\w+) info: stopping", node.logs()) == ["supervisor", *SERVICES[::-1]]


def test_a_detached_stack_holds_none_of_the_callers_pipes(node):
    reader, writer = os.pipe()
    up = node.start("up", "--detach", stdout=writer, stderr=writer, pass_fds=[writer])
    os.close(writer)
    up.wait()
    os.set_blocking(reader, False)
    with open(reader, "rb", buffering=0) as pipe:
        assert pipe.read(100) == b"fourwire is up\n"
        assert pipe.read(100) == b""
    assert {os.readlink(f"/proc/{pid}/cwd") for pid in all_pids(node)} == {"/"}


def test_in_the_foreground_it_shows_the_logs_and_stops_at_ctrl_c(node):
    up = node.start("up")
    wait_for(lambda: "supervisor info: ready" in up.so_far().err)
    pids = all_pids(node)
    up.signal(signal.SIGINT)
    assert "gateway info: stopping" in up.wait().err
    assert not any(map(is_alive, pids))


def test_a_port_in_use_fails_up_and_leaves_nothing(node):
    with node.host.socket() as taken:
        taken.bind(("", 5201))
        taken.listen()
        said = node.run("up", "--detach", code=None)
        assert said.code != 0 and "gateway cannot start" in said.err and "5201" in said.err
        assert node.json("status", code=3)["supervisor"]["pid"] is None
    node.up()


def test_a_mistake_in_the_config_fails_up(node):
    node.configure("[node]\nprot = 1")
    assert "prot" in node.run("up", "--detach", code=2).err
    node.run("status", code=3)


@pytest.mark.parametrize("script, cause", [(None, "No such file"), ("exit 7", "code 7")])
def test_a_broken_program_fails_up(node, script, cause):
    said = node.run("up", "--detach", program=install_with(node, "router", script), code=1)
    assert "router cannot start" in said.err and cause in said.err
    node.run("status", code=3)


def test_a_hung_service_is_replaced_and_the_others_are_not(node):
    hung = node.up().pid("router")
    node.kill("router", signal.SIGSTOP)
    assert node.json("status", code=1)["services"]["router"]["state"] == "unresponsive"
    assert "hung" in wait_state(node, "router", 30, state="ready", restarts=1)["cause"]
    assert not is_alive(hung)


def test_a_crash_loop_backs_off_with_its_cause_until_a_reload(node):
    supervisor = all_pids(node.up())[0]
    good = node.config.read_text()
    node.configure("[node]\nprot = 1")
    node.kill("router")
    wait_for(lambda: "5 times in a row" in node.logs("supervisor"), every=0.1)
    assert "prot" in wait_state(node, "router", state="backoff")["cause"]
    assert "prot" in node.run("status", code=1).out
    assert node.call("supervisor", "state")["services"][1]["cause_code"] == 1  # usage
    node.config.write_text(good)
    os.kill(supervisor, signal.SIGHUP)
    wait_state(node, "router", state="ready")
    assert re.findall(r"backing off for (\S+) s", node.logs())[:3] == ["0.05", "0.10", "0.20"]


def test_no_service_outlives_a_killed_supervisor(node):
    pids = all_pids(node.up())
    stop_processes(pids[-1])
    os.kill(pids[0], signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, pids)), "the stack to die")
    node.up()


def test_sighup_reloads_and_a_bad_config_leaves_the_old_one(node):
    def levels():
        return {node.run("debug", "log-level", name).out.strip() for name in SERVICES}
    pids = all_pids(node.up())
    node.configure("[node]\nlog_level = debug")
    os.kill(pids[0], signal.SIGHUP)
    wait_for(lambda: levels() == {"debug"})
    node.configure("[node]\nlog_level = warn\nprot = 1")
    os.kill(pids[0], signal.SIGHUP)
    wait_for(lambda: re.search("cannot reload.*prot", node.logs("supervisor")))
    assert levels() == {"debug"} and all_pids(node) == pids


def test_a_service_starts_with_no_signal_blocked_and_its_log_is_bounded(node):
    script = """line=$(printf %01000d 0)
        for ((i = 0; i < 6000; i++)); do echo "$line"; done
        printf 'last \\e[2J words\\n'
        notify READY=1
        exec sleep 60"""
    node.run("up", "--detach", program=install_with(node, "router", script))
    pid = node.call("supervisor", "state")["services"][1]["pid"]
    assert re.search(r"SigBlk:\s+0+\n", Path(f"/proc/{pid}/status").read_text())
    node.run("down")
    sizes = [path.stat().st_size for path in node.log_files()]
    assert len(sizes) == 2 and max(sizes) <= 2 * MiB
    assert node.logs("router").endswith("router error: last \\x1b[2J words\n")


def test_a_service_runs_by_hand_beside_the_rest(node):
    node.up("--without", "gateway")
    assert node.json("status", code=1)["services"]["gateway"]["state"] == "stopped"
    node.run("status", "router")
    gateway = node.start(program="fourwire-gateway")
    wait_state(node, "gateway", state="ready", pid=gateway.pid, supervised=False)
    assert "runs on" in node.run("down").err
    node.run("status", "gateway")
    assert "--without gateway" in node.run("up", "--detach", code=1).err
    gateway.signal(signal.SIGTERM)
    gateway.wait()
    assert "not a service" in node.run("up", "--without", "gatway", code=2).err


def test_logs_follows_one_service_across_a_new_file(node):
    follower = node.start("logs", "-f", "router", "--json")
    node.up().down()
    wait_for(lambda: "stopping" in follower.so_far().out)
    log = node.log_files()[0]
    log.rename(f"{log}.1")
    node.up()
    wait_for(lambda: follower.so_far().out.count("ready, version") == 2)
    follower.signal(signal.SIGTERM)
    assert {line["service"] for line in follower.wait(None).lines} == {"router"}


def bytes_received(node):
    return sum(wire["received"] for wire in node.call("transfer", "state")["wires"])


@pytest.mark.parametrize("service", SERVICES)
def test_a_job_survives_a_killed_service_at_each_end(pair, service):
    source = make_file(pair.a.files / "film", 48 * MiB)
    pair.wire.shape(10)  # so that the job outlasts both kills, however busy the machine is
    job = pair.a.start("send", source, "nas:", "--json")
    for node in (pair.a, pair.b):
        before = bytes_received(pair.b)
        wait_for(lambda: bytes_received(pair.b) > before + MiB // 2, "the job to move", every=0.1)
        node.kill(service)
        assert job.is_running()
        assert "signal 9" in wait_state(node, service, state="ready", restarts=1)["cause"]
    pair.wire.shape(None)
    assert job.wait().json["ok"]
    assert_same(source, pair.b.inbox / "film")
