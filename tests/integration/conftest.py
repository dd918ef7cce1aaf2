"""Fixtures. Every test gets a lab of its own; docs/internals/testing.md describes them."""

import os
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest

from netlab import Lab, Mesh, Unavailable
from netlab.machine import build_library
from netlab.node import PORTABLE

LOG_LINES_SHOWN = 40


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would every process that a test interrupts.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    unfit = "linux_only" if PORTABLE else "portable_only"
    for item in items:
        for mark in [*item.iter_markers("linux_only"), *item.iter_markers("portable_only")]:
            if not mark.args:
                raise pytest.UsageError(f"{item.nodeid}: {mark.name} needs a reason")
    config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker(unfit)])
    items[:] = [item for item in items if not item.get_closest_marker(unfit)]


@pytest.fixture(autouse=True)
def _strict_interfaces(request, monkeypatch):
    if request.node.get_closest_marker("plain_ipv4"):
        monkeypatch.setenv("DARWIN_CHECK_INTERFACE", "2")


def _show_logs(item, report):
    for node in item.lab.nodes if hasattr(item, "lab") else []:
        for path in node.log_files():
            lines = path.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:]
            report.sections.append((f"{node.name}: {path.name}", "\n".join(lines)))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(Unavailable):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], str(call.excinfo.value))
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped in CI: {report.longrepr}"
    elif report.failed:
        _show_logs(item, report)


@pytest.fixture
def lab(request):
    """An empty lab. A sanitizer report, or a restart that the test did not cause, fails it."""
    with Lab() as made:
        request.node.lab = made
        yield made
        troubles = made.stop_nodes()
        if troubles:
            logs = [path.read_text(errors="replace")[-2000:]
                    for node in made.nodes for path in node.log_files()]
            pytest.fail("\n".join(troubles + logs), pytrace=False)


@pytest.fixture
def make_pair(lab):
    """make_pair("thunderbolt", "wifi") gives paired nodes `a` ("desk") and `b` ("nas").

    Each wire is an attribute named after its kind; `wire` is the first and `wires` has them all.
    With up=False, the result's up() starts the nodes.
    """
    def make(*kinds, a_config="", b_config="", up=True):
        desk, nas = lab.host("desk"), lab.host("nas")
        wires = {kind: lab.tailnet(desk, nas) if kind == "tailnet" else lab.wire(desk, nas, kind)
                 for kind in kinds}
        a, b = lab.node(desk, config=a_config), lab.node(nas, config=b_config)
        a.pair(b)

        def start():
            for starting in [node.start("up", "--detach") for node in (a, b)]:
                starting.wait()
            a.wait_route(b, kinds[0])
        if up:
            start()
        return SimpleNamespace(lab=lab, a=a, b=b, up=start, wire=wires[kinds[0]], wires=wires,
                               **wires)
    return make


@pytest.fixture
def pair(make_pair):
    """Two running nodes on one Ethernet wire."""
    return make_pair("ethernet")


@pytest.fixture
def house(make_pair):
    """Two running nodes that share all four wires."""
    return make_pair("thunderbolt", "ethernet", "wifi", "tailnet")


@pytest.fixture
def mesh(lab):
    """Makes nodes that have the mesh enabled, and the privilege for it."""
    return Mesh(lab)


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    """shim(node, disk, COARSE=1) gives a node that is not yet up the oddities of shim.c."""
    library = build_library(Path(__file__).with_name("shim.c"), tmp_path_factory.mktemp("shim"))

    def apply(node, disk, **settings):
        node.env.update({f"SHIM_{name}": str(value) for name, value in settings.items()},
                        LD_PRELOAD=str(library), SHIM_DISK=str(disk))
    return apply
