"""What each service has given up, seen from inside it and from /proc; and the hardened build."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from netlab import Unavailable, wait_for
from netlab.machine import build_library
from netlab.node import BUILD
from netlab.util import need

FILES = {"read", "write", "list", "create", "rename", "chmod"}
OTHERS = {"signal", "own", "own_ex", "own_file", "own_socket", "limit", "borrow"}
EVERYTHING = FILES | OTHERS | {"run", "fork", "pair", "netlink", "listen"}
ALLOWED = {"discovery": {"netlink"}, "router": set(), "gateway": {"listen"}, "transfer": FILES}
# DAC_OVERRIDE, DAC_READ_SEARCH, FOWNER and FSETID; NET_BIND_SERVICE.
CAPABILITIES = {"discovery": 0, "router": 0, "gateway": 1 << 10, "transfer": 0b11110}

pytestmark = pytest.mark.linux_only("Darwin confines no service")


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    return build_library(Path(__file__).with_name("probe.c"), tmp_path_factory.mktemp("probe"))


def confined(node, choice="on"):
    """A sanitized build is confined only on request, and cannot then look for leaks."""
    node.env["FOURWIRE_CONFINE"] = choice
    node.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    return node


def start_probed(node, probe):
    node.inbox.mkdir(exist_ok=True)
    (node.inbox / "file").write_text("a user's file")
    node.env.update(LD_PRELOAD=str(probe), PROBE_FOLDER=str(node.inbox))
    node.up()


def allowed(node, service):
    os.kill(node.pid(service), signal.SIGUSR2)
    report = wait_for(lambda: re.search("probe: (.*)", node.logs(service)), "the probe's report")
    results = dict(each.split("=") for each in report[1].split())
    assert set(results) == EVERYTHING
    return {name for name, number in results.items() if number == "0"}


def need_kernel_support(node):
    if set(node.call("gateway", "ping")["confined"]) != {"files", "capabilities", "calls"}:
        raise Unavailable("Landlock or seccomp is missing here")


def file_broker_of(node, service):
    pid = node.pid(service)
    return int(wait_for(lambda: next(
        (stat.parent.name for stat in Path("/proc").glob("[0-9]*/stat")
         if re.search(rf"\(fourwire-clerk\) \w {pid} ", read_if_there(stat))), None), "the broker"))


def read_if_there(path):
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


@pytest.mark.parametrize("root", [False, True], ids=["user", "root"])
def test_the_gateway_cannot_open_a_users_file_and_each_service_keeps_only_its_own(lab, probe, root):
    node = confined(lab.node(lab.host("desk"), root=root))
    start_probed(node, probe)
    need_kernel_support(node)
    assert {service: allowed(node, service) for service in ALLOWED} == ALLOWED
    for service, kept in CAPABILITIES.items():
        threads = [status for path in Path(f"/proc/{node.pid(service)}/task").glob("*/status")
                   if (status := read_if_there(path))]
        assert len(threads) > 1
        for status in threads:
            assert "NoNewPrivs:\t1" in status and "Seccomp:\t2" in status
            assert int(re.search(r"CapPrm:\t(\w+)", status)[1], 16) == (kept if root else 0)


def test_the_mesh_keeps_only_the_network(mesh, probe):
    node = confined(mesh.node("desk"))
    start_probed(node, probe)
    need_kernel_support(node)
    assert allowed(node, "mesh") == {"netlink", "listen"}
    assert f"CapPrm:\t{1 << 12:016x}" in Path(f"/proc/{node.pid('mesh')}/status").read_text()


def test_with_confinement_off_the_probe_is_refused_nothing(lab, probe):
    node = confined(lab.node(lab.host("desk")), "off")
    start_probed(node, probe)
    assert node.call("gateway", "ping")["confined"] == []
    assert allowed(node, "gateway") == EVERYTHING


def test_confined_services_follow_a_moved_config_new_peers_and_new_shares(lab):
    desk, nas = lab.host("desk"), lab.host("nas")
    lab.wire(desk, nas)
    a, b = confined(lab.node(desk)).up(), confined(lab.node(nas)).up()
    a.run("join", input=b.run("invite").out)
    (b.files / "clip").write_text("footage")
    text = b.config.read_text()
    # First as a link to a place that did not exist at the start; then as an editor saves it.
    for share in ("linked", "replaced"):
        draft, elsewhere = b.files / "draft", b.files / "fourwire.conf"
        draft.write_text(f"{text}\n[shares]\n{share} = {b.files}\n")
        draft.rename(elsewhere)
        if not b.config.is_symlink():
            b.config.unlink()
            b.config.symlink_to(elsewhere)
        b.reload()
        assert a.run("get", f"nas:{share}/clip", "-").out == "footage"
    b.configure("[node]\nprot = 1")
    assert "did you mean 'port'" in b.run("debug", "call", "gateway", "reload", code=2).err


def test_a_service_and_its_file_broker_do_not_outlive_each_other(lab):
    node = confined(lab.node(lab.host("desk"))).up()
    orphan = file_broker_of(node, "gateway")
    assert os.path.exists(f"/proc/{orphan}/fd/3")
    node.kill("gateway")
    node.may_restart.add("router")
    os.kill(file_broker_of(node, "router"), signal.SIGKILL)
    wait_for(lambda: not os.path.exists(f"/proc/{orphan}/fd/3"), "the gateway's broker to end")
    wait_for(lambda: all(node.services()[name]["restarts"] for name in ("gateway", "router")) and
             node.run("status", code=None).code == 0, "both to restart")
    assert "clerk was killed" in node.logs("router")


def test_every_program_is_hardened():
    programs = sorted((BUILD / "bin").iterdir())
    assert len(programs) >= 6
    for program in programs:
        shown = subprocess.run([need("readelf"), "-W", "--program-headers", "--dynamic",
                                "--dyn-syms", program], capture_output=True, text=True).stdout
        assert "GNU_RELRO" in shown and re.search(r"Flags:.* NOW .*PIE", shown), program
        assert re.search(r"GNU_STACK.* RW ", shown) and "__stack_chk_fail" in shown, program
        assert re.search(r"__v?snprintf_chk|__[at]san_init", shown), program
