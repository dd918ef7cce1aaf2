"""A scenario in the container lab, under a project name and addresses of its own."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from netlab import wait_for

HOUSE = Path(__file__).resolve().parents[2] / "lab/house"
ENVIRONMENT = {**os.environ, "COMPOSE_PROJECT_NAME": "fourwire-test", "LAB_NET": "10.202",
               "LAB_INTERNET": "192.88.99", "LAB_IMAGE": "fourwire-lab-test", "LAB_CFLAGS": "-O0"}
WIRES = {"cable": "thunderbolt0", "ethernet": "lan0", "wifi": "wlan0", "mesh": "fourwire0",
         "tailnet": "tailscale0"}
MiB = 1 << 20


def start(*args):
    return subprocess.Popen([HOUSE, *args], env=ENVIRONMENT, text=True, stdin=subprocess.DEVNULL,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def finish(process, code=0, timeout=90):
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert code in (None, process.returncode), f"{process.args}:\n{out[-4000:]}{err[-4000:]}"
    return out


def house(*args, **options):
    return finish(start(*args), **options)


def on(host, *argv, **options):
    return house("on", host, *argv, **options)


@pytest.fixture(scope="module", autouse=True)
def running_house():
    house("down")  # what a killed run left
    try:
        house("up", timeout=1800)
        yield
    finally:
        house("down")
    label = "label=com.docker.compose.project=" + ENVIRONMENT["COMPOSE_PROJECT_NAME"]
    for kind in (["ps", "--all"], ["network", "ls"], ["volume", "ls"]):
        assert not subprocess.check_output(["docker", *kind, "--quiet", "--filter", label])


@pytest.fixture(autouse=True)
def all_plugged(running_house):
    for plugging in [start("plug", wire) for wire in WIRES]:
        finish(plugging)
    wait_route("thunderbolt")
    yield
    print(house("compose", "logs", "--no-color", "--tail", "15"))  # shown only after a failure


def wait_route(link, host="workstation"):
    def check():
        route = json.loads(on(host, "fourwire", "route", "nas", "--json", code=None))
        return route if route["kind"] and route["link"] == link else None
    return wait_for(check, f"a route over {link}", timeout=30, every=0.2)


def received(wire):
    return int(on("nas", "cat", f"/sys/class/net/{WIRES[wire]}/statistics/rx_bytes"))


def start_send(name, size, host="workstation"):
    on(host, "sh", "-c", f"head -c {size} /dev/urandom >/node/{name}")
    return start("on", host, "fourwire", "send", "--json", f"/node/{name}", "nas:")


def finish_send(sending, name, host="workstation"):
    """Checks the copy, and returns the kinds of link that the job used."""
    summary = json.loads(finish(sending).splitlines()[-1])
    assert summary["ok"]
    assert (on(host, "sha256sum", f"/node/{name}").split()[0]
            == on("nas", "sha256sum", f"/node/inbox/{name}").split()[0])
    return [route["link"] for route in summary["routes"]]


def start_slow_send(name):
    """Returns with a job on the cable that has some 25 s to go, unless it finds a faster wire."""
    house("slow", "cable", "20mbit")
    before = received("cable")
    sending = start_send(name, 64 * MiB)
    wait_for(lambda: received("cable") > before + 3 * MiB, "the job to get going")
    assert sending.poll() is None
    return sending


def test_the_wires_are_taken_in_order():
    for wire, link, kind, tls in [("cable", "thunderbolt", "thunderbolt", False),
                                  ("ethernet", "ethernet", "lan", True),
                                  ("wifi", "wifi", "lan", True),
                                  ("tailnet", "tailnet", "tailnet", False)]:
        route = wait_route(link)
        assert (route["kind"], route["tls"], route["interface"]) == (kind, tls, WIRES[wire])
        before = received(wire)
        assert finish_send(start_send(wire, 4 * MiB), wire) == [link]
        assert received(wire) - before > 4 * MiB
        house("unplug", wire)
    on("workstation", "fourwire", "send", "/etc/hostname", "nas:", code=3)


def test_the_laptop_comes_home_over_the_mesh_or_else_the_tailnet():
    route = wait_route("mesh", "laptop")
    assert route["tls"]
    assert {way["interface"] for way in route["candidates"]} == {"fourwire0", "tailscale0"}
    before = received("mesh")
    assert finish_send(start_send("notes", MiB, "laptop"), "notes", "laptop") == ["mesh"]
    assert received("mesh") - before > MiB
    house("cut", "mesh")
    wait_route("tailnet", "laptop")
    assert finish_send(start_send("more", MiB, "laptop"), "more", "laptop") == ["tailnet"]


def test_the_guest_is_refused():
    finish(start_send("gift", 1000, "guest"), code=4)
    on("guest", "fourwire", "ls", "nas:shared", code=4)
    on("nas", "test", "!", "-e", "/node/inbox/gift")


@pytest.mark.parametrize("fault", ["unplug", "cut"])
def test_a_job_outlives_the_cable(fault):
    before = received("ethernet")
    sending = start_slow_send(fault)
    house(fault, "cable")
    assert finish_send(sending, fault) == ["thunderbolt", "ethernet"]
    assert received("ethernet") - before > MiB


@pytest.mark.parametrize("service", ["discovery", "router", "gateway", "transfer"])
def test_a_job_outlives_a_restart_of(service):
    container = house("compose", "ps", "--quiet", service).strip()
    inspect = ["docker", "inspect", "--format", "{{.State.StartedAt}}", container]
    started = subprocess.check_output(inspect)
    sending = start_slow_send(service)
    house("compose", "restart", service)
    assert subprocess.check_output(inspect) != started
    assert sending.poll() is None
    house("plug", "cable")
    finish_send(sending, service)
    house("wait")


def test_each_service_has_its_own_log():
    logs = house("compose", "logs", "--no-color", "--no-log-prefix", "gateway")
    assert "gateway info: ready" in logs
    assert "router info" not in logs
