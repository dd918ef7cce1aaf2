"""The units, and the services' side of systemd's notification protocol."""

import os
import signal
import socket
import subprocess

import pytest

from netlab.node import BUILD, REPOSITORY, SERVICES
from netlab.util import need


def test_the_units_pass_verification(tmp_path):
    units = []
    for unit in (REPOSITORY / "packaging/systemd").iterdir():
        units.append(tmp_path / unit.name)
        units[-1].write_text(unit.read_text().replace("/usr/bin/", f"{BUILD}/bin/"))
    assert len(units) == 6
    done = subprocess.run([need("systemd-analyze"), "--user", "--man=no", "verify", *units],
                          env={**os.environ, "XDG_RUNTIME_DIR": str(tmp_path)},
                          capture_output=True, text=True, timeout=60)
    # An unknown or malformed setting is only a warning to systemd-analyze.
    assert done.returncode == 0 and "fourwire" not in done.stdout + done.stderr, done.stderr


def test_the_mesh_has_a_system_unit_that_grants_one_capability(tmp_path):
    text = (REPOSITORY / "packaging/systemd-system/fourwire-mesh@.service").read_text()
    unit = tmp_path / "fourwire-mesh@someone.service"
    unit.write_text(text.replace("/usr/bin/", f"{BUILD}/bin/"))
    done = subprocess.run([need("systemd-analyze"), "--man=no", "verify", unit],
                          capture_output=True, text=True, timeout=60)
    assert done.returncode == 0 and "fourwire" not in done.stdout + done.stderr, done.stderr
    assert [line for line in text.splitlines() if "CAP_" in line or line.startswith("User")] == [
        "User=%i", "AmbientCapabilities=CAP_NET_ADMIN CAP_NET_BIND_SERVICE",
        "CapabilityBoundingSet=CAP_NET_ADMIN CAP_NET_BIND_SERVICE"]


@pytest.fixture
def manager(lab):
    """Stands in for systemd: a node, the socket, and the variables that name it."""
    node = lab.node(lab.host("desk"))
    with node.host.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("\0notify")
        yield node, listener, {"NOTIFY_SOCKET": "@notify", "WATCHDOG_USEC": "200000"}


@pytest.mark.parametrize("service", SERVICES)
def test_a_service_alone_reports_readiness_and_feeds_the_watchdog(manager, service):
    node, listener, env = manager
    running = node.start(program=f"fourwire-{service}", env=env)
    assert [listener.recv(100) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
    assert node.json("status", service)["services"][service]["pid"] == running.pid
    running.signal(signal.SIGTERM)
    while listener.recv(100) != b"STOPPING=1":
        pass
    running.wait()


def test_a_service_that_cannot_start_tells_why(manager):
    node, listener, env = manager
    node.configure("[node]\nprot = 1")
    node.run(program="fourwire-router", env=env, code=2)
    notice = listener.recv(2000)
    assert notice.startswith(b"STATUS=") and b"prot" in notice
