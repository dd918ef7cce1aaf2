"""The debug commands, and `fourwire bench`."""

import re
import signal

import pytest

from netlab import wait_for
from netlab.node import BUILD, REPOSITORY, SERVICES
from netlab.util import need
from trees import MiB, make_file


@pytest.fixture
def node(lab):
    return lab.node(lab.host("desk"))


def test_call_lists_methods_and_refuses_mistakes(node):
    methods = {line["method"]: line for line in node.run("debug", "call", "router", "--json").lines}
    assert {"ping", "route"} <= set(methods) and "invite" not in methods
    assert methods["route"]["request"]["fresh"] is False
    assert "fourwire up" in node.run("debug", "call", "router", "ping", code=3).err
    node.up()
    for words, cause in [(["ruoter", "ping"], "not a service"),
                         (["router", "rout"], "no method 'rout'"),
                         (["router", "route", "{"], "not valid JSON"),
                         (["router", "route", "[]"], "not a JSON object"),
                         (["router", "route", '{"per": "x"}'], "no field 'per'"),
                         (["router", "route", '{"peer": 1}'], "wrong type"),
                         (["router", "route", '{"peer": "nobody"}'], "nobody")]:
        assert cause in node.run("debug", "call", *words, code=2).err
    assert node.run("debug", "call", "router", "log_level", "-", input="{}").json["level"] == "info"
    for service in [*SERVICES, "supervisor"]:
        assert node.call(service, "ping")["service"] == service
        assert node.run("debug", "state", service).json


def test_the_log_level_changes_at_run_time(node):
    node.up().call("router", "ping")
    assert "call: ping" not in node.logs("router")
    assert node.run("debug", "log-level", "router", "debug").out == "debug\n"
    node.call("router", "ping")
    wait_for(lambda: "call: ping" in node.logs("router"))
    assert "not a log level" in node.run("debug", "log-level", "router", "loud", code=2).err


def test_a_tap_shows_messages_and_hides_secrets(pair):
    taps = [pair.a.start("debug", "tap", "--json"), pair.a.start("debug", "tap", "transfer")]
    wait_for(lambda: pair.a.call("transfer", "ping")
             and all(re.search("transfer.*ping", tap.so_far().out) for tap in taps))
    ticket = pair.a.run("ticket", "nas").out.strip()
    wait_for(lambda: all("(hidden)" in tap.so_far().out for tap in taps))
    for tap in taps:
        tap.signal(signal.SIGTERM)
    everything, one = (tap.wait(None) for tap in taps)
    assert ticket not in everything.out + one.out and " router " not in one.out
    assert [(line["kind"], line["body"]) for line in everything.lines if line["method"] == "ticket"
            ] == [("call", {"peer": "nas"}), ("reply", {"ticket": "(hidden)"})]


def test_one_job_id_runs_through_the_logs_at_both_ends(pair):
    pair.a.run("send", make_file(pair.a.files / "note", 100), "nas:")
    job = pair.a.call("transfer", "state")["jobs"][0]["id"]
    for end, services in [(pair.a, {"router", "transfer"}), (pair.b, {"gateway", "transfer"})]:
        wait_for(lambda: services <= set(re.findall(rf"(\w+) \w+: job={job} ", end.logs())),
                 f"the job in the logs of {services} on {end.name}", timeout=5)


def test_a_service_runs_under_gdb_while_the_rest_are_supervised(node):
    node.up("--without", "router")
    gdb = node.host.spawn(
        need("gdb"), "-q", "-batch", "-ex", "run", "--args", BUILD / "bin/fourwire-router",
        root=False, env={**node.env, "ASAN_OPTIONS": "detect_leaks=0", "DEBUGINFOD_URLS": ""})
    wait_for(lambda: node.run("status", code=None).code == 0, "the router", timeout=30, every=0.2)
    node.kill("router")
    gdb.wait(30)


def test_the_message_reference_is_current(node):
    page = REPOSITORY / "docs/internals/messages.md"
    assert page.read_text() == node.run("debug", "messages").out, \
        "run `make docs/internals/messages.md`"


def test_bench_sends_over_each_wire_with_its_protection(make_pair):
    pair = make_pair("thunderbolt", "wifi")
    rows = pair.a.json("bench", "nas", "--size", "16M")["wires"]
    assert [(row["link"], row["tls"], row["bytes"]) for row in rows] == [
        ("thunderbolt", False, 16 * MiB), ("wifi", True, 16 * MiB)]
    assert all(row["gbit_s"] > 0 and row["streams"] > 0 for row in rows)
    assert all(16 * MiB < wire.bytes() < 24 * MiB for wire in pair.wires.values())
    assert not list(pair.b.inbox.iterdir())
    pair.b.down()
    assert "no route to nas" in pair.a.run("bench", "nas", code=3).err


def test_bench_tls_needs_no_node(lab):
    node = lab.blank_node(lab.host("desk"))
    report = node.json("bench", "--tls", "--seconds", "1")
    assert report["library"].startswith("OpenSSL 3")
    assert [row["protection"] for row in report["results"] if row["gbit_s"] > 0] == [
        "plain", "ChaCha20-Poly1305", "AES-128-GCM"]
    node.run("bench", code=2)
