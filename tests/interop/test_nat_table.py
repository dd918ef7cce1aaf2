"""Pairs of nftables NATs, with a relay on the internet.

`NAT_TABLE=all` runs every pair, and `NAT_TRIES=10` each with one random end ten times. With `-s`
each prints its time, which is counted from when the relayed path first works.
"""

import os
import time
from itertools import combinations_with_replacement

import pytest

from netlab import LabError, wait_for
from netlab.mesh import INTERFACE
from netlab.nat import Internet

# Routers, outermost first.
SITES = {"keeps": "keeps", "random": "random", "double": "keeps keeps",
         "double-random": "random keeps", "blocked": "blocked", "ipv6": "firewall", "lax": "lax"}
USUAL = [("random", "random"), ("keeps", "blocked"), ("ipv6", "ipv6"), ("lax", "lax")]
ALL = os.environ.get("NAT_TABLE") == "all"
TRIES = int(os.environ.get("NAT_TRIES", 1))
PATIENCE_S = 60
SIZE = 1 << 20


def can_go_direct(one, other):
    if "blocked" in (one, other) or ("ipv6" in (one, other) and one != other):
        return False
    return not ("random" in one and "random" in other)


def start(mesh, internet, *nodes):
    hub = internet.public("hub")
    mesh.pair(*nodes, hub)
    mesh.up(hub, *nodes)


def time_to_direct(mesh, one, other):
    mesh.wait(one, other)
    began = time.monotonic()
    mesh.wait(one, other, timeout=PATIENCE_S, via=other.name)
    mesh.wait(other, one, via=one.name)
    return time.monotonic() - began


def send_file(source, target):
    data = os.urandom(SIZE)
    (source.files / "film").write_bytes(data)
    wait_for(lambda: source.route(target)["kind"], "a route", timeout=30)
    source.run("send", "film", f"{target.name}:")
    assert (target.inbox / "film").read_bytes() == data


def cells():
    for pair in combinations_with_replacement(SITES, 2) if ALL else USUAL:
        searches = can_go_direct(*pair) and "random" in "".join(pair)
        for attempt in range(TRIES if searches else 1):
            yield pytest.param(*pair, id="+".join(pair) + f"-{attempt + 1}" * (TRIES > 1))


@pytest.mark.parametrize("one, other", cells())
def test_files_arrive_between(mesh, one, other):
    internet = Internet(mesh)
    (left, _), (right, _) = internet.site("left", SITES[one]), internet.site("right", SITES[other])
    start(mesh, internet, left, right)
    if can_go_direct(one, other):
        print(f"\n{one} + {other}: direct after {time_to_direct(mesh, left, right):.1f} s")
    else:
        mesh.wait(left, right, via="hub", way="relayed")
        print(f"\n{one} + {other}: relayed")
    send_file(left, right)
    send_file(right, left)
    if not can_go_direct(one, other):
        peer = wait_for(lambda: (peer := mesh.peer(left, right))["direct_advice"] and peer,
                        "advice", timeout=PATIENCE_S)
        assert ("change ports" if "random" in one and "random" in other else "UDP") in \
            peer["direct_problem"]


@pytest.mark.parametrize("kind", ["keeps", "random"] if ALL else ["keeps"])
def test_two_nodes_behind_one_router_reach_each_other_and_a_third(mesh, kind):
    """Their cards have no addresses, and the router gives only one of them its own port."""
    internet = Internet(mesh)
    first, second = mesh.node("first"), mesh.node("second")
    far, _ = internet.site("far", "keeps")
    hub = internet.public("hub")
    mesh.pair(first, second, far, hub)
    router = internet.router(kind)
    addresses = [internet.join(node.host, router) for node in (first, second)]
    mesh.up(hub, first, second, far, only=["mesh", "router", "gateway", "transfer", "discovery"])
    for one, other in (first, second), (first, far), (second, far):
        took = time_to_direct(mesh, one, other)
        print(f"\nbehind one router that {kind}, {one.name} + {other.name}: {took:.1f} s")
        send_file(one, other)
        (other.inbox / "film").unlink()
    assert mesh.peer(first, second)["endpoint"].startswith((addresses[1], "[fe80:"))


CHANGES = [("random", "forget"), ("keeps", "renumber"), ("keeps", "forget"), ("random", "renumber")]


@pytest.mark.parametrize("kind, change", CHANGES if ALL else CHANGES[:1])
def test_a_file_outlasts_its_mapping(mesh, kind, change):
    internet = Internet(mesh)
    (left, router), (right, _) = internet.site("left", kind), internet.site("right", "keeps")
    start(mesh, internet, left, right)
    time_to_direct(mesh, left, right)
    left.wait_route(right, "mesh")
    data = os.urandom(6 * SIZE)
    (left.files / "film").write_bytes(data)
    job = left.start("send", "film", "right:", "--limit", "1M")

    def receive(size):
        goal = right.host.counters(INTERFACE)[0] + size
        wait_for(lambda: right.host.counters(INTERFACE)[0] >= goal or not job.is_running(),
                 "the file", timeout=PATIENCE_S)
        if not job.is_running():
            raise LabError(f"the job ended early: {job.so_far().text}")

    receive(SIZE)
    getattr(router, change)()
    began = time.monotonic()
    receive(SIZE // 2)
    print(f"\n{kind}, {change}: half a MiB more after {time.monotonic() - began:.1f} s")
    job.wait()
    assert (right.inbox / "film").read_bytes() == data
    mesh.wait(left, right, timeout=PATIENCE_S, way="punched")
