"""The harness itself: what the other tests take for granted."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import netlab
from netlab import wait_for


def reaches(wire):
    with wire.b.host.socket() as server, wire.a.host.socket() as client:
        server.bind((wire.b.address, 0))
        server.listen()
        client.settimeout(0.3)
        try:
            client.connect(server.getsockname())
        except OSError:
            return False
        client.sendall(b"a marker")
        with server.accept()[0] as accepted:
            return accepted.recv(99) == b"a marker"


@pytest.mark.parametrize("kind", ["ethernet", "tailnet"])
def test_a_wire_can_be_watched_cut_and_unplugged(lab, kind):
    a, b = lab.host("a"), lab.host("b")
    wire = lab.tailnet(a, b) if kind == "tailnet" else lab.wire(a, b)
    wire.shape(100)
    wire.shape(None)
    before = wire.bytes()
    with wire.capture() as seen:
        assert reaches(wire)
    assert b"a marker" in seen and wire.bytes() > before
    for spoil, repair in (wire.cut, wire.mend), (wire.unplug, wire.plug):
        spoil()
        assert not reaches(wire)
        repair()
        wait_for(lambda: reaches(wire))
    assert a.run("ip", "route", "show", "default").stdout == ""


def test_the_ordinary_user_has_no_privilege(lab):
    host = lab.host("a")
    (lab.folder / "locked").touch(0)
    assert host.run("id", "-u", root=False).stdout == "1000\n"
    assert host.run("cat", lab.folder / "locked", root=False, check=False).returncode
    assert host.run("ip", "link", "set", "lo", "down", root=False, check=False).returncode


def test_a_killed_lab_leaves_nothing():
    script = ("import netlab, time; lab = netlab.Lab();"
              "child = lab.host('a').run('sh', '-c', 'setsid sleep 99 >&- 2>&- & echo $!');"
              "print(lab.folder, child.stdout, flush=True); time.sleep(99)")
    netlab.Lab().close()  # skips where there are no namespaces
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True,
                          cwd=Path(netlab.__file__).parents[1]) as owner:
        folder, pid = owner.stdout.readline().split()
        assert os.path.exists(folder) and os.path.exists(f"/proc/{pid}/cwd")
        owner.kill()
    wait_for(lambda: not os.path.exists(folder) and not os.path.exists(f"/proc/{pid}/cwd"))
