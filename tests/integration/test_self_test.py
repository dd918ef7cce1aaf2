"""`fourwire doctor --self-test`."""

import re

from netlab.node import REPOSITORY

# Parts of the back ends, which only they call; unit tests cover the pure ones.
INNER_HEADERS = {"bsd_route.h", "bsd_route_plan.h", "mac_devices.h", "mesh_helper.h",
                 "spawn_binding.h"}
INNER_CALLS = {"hardware_ports_get", "hardware_ports_title", "socket_checks_arrival"}


def code_of(path):
    return re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)


def test_no_call_of_the_system_layer_is_forgotten():
    declared = {name for header in (REPOSITORY / "lib/os").glob("*.h")
                if header.name not in INNER_HEADERS
                for name in re.findall(r"^(?!typedef)\w[\w *]*?\b(\w+)\(", code_of(header), re.M)}
    called = {name for source in (REPOSITORY / "selftest").glob("*.c")
              for name in re.findall(r"(\w+)\(", code_of(source))}
    assert {"disk_sync", "pages_map", "stat_changed"} <= declared
    assert declared - called == INNER_CALLS


def test_it_passes_with_no_node_and_leaves_nothing_behind(lab):
    node = lab.blank_node(lab.host("desk"))
    node.env["TMPDIR"] = str(node.files)
    report = node.json("doctor", "--self-test")
    results = {check["name"]: check["result"] for check in report["checks"]}
    assert report["ok"] and results["TCP"] != "failed" and results["messages"] == "ok"
    text = node.run("doctor", "--self-test").out
    assert "OpenSSL 3" in text and " 0 failed." in text and str(lab.folder) not in text
    # Without /proc, all of a user's nodes share one folder of links to their sockets.
    assert {path.name for path in node.files.rglob("*")} <= {"fw-1000"} and not node.home.exists()
    assert node.host.run("ip", "-o", "link", "show", "type", "tun").stdout == ""
    node.run("doctor", "--self-test", "nas", code=2)


def test_a_call_that_fails_is_named_and_the_rest_go_on(lab):
    node = lab.blank_node(lab.host("desk"))
    node.host.ip("link set lo down")
    report = node.json("doctor", "--self-test", code=1)
    checks = {check["name"]: check for check in report["checks"]}
    assert not report["ok"] and checks["memory"]["result"] != "failed"
    assert checks["TCP"]["result"] == "failed" and "not true: " in checks["TCP"]["details"]
