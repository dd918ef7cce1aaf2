"""A mesh in which every node is paired with every other."""

import json
import time
from typing import Any

from netlab import Lab, Mesh, Node, wait_for
from netlab.mesh import INTERFACE

from .data import KiB, MiB
from .meter import Memory, cpu_seconds
from .report import figure, print_table
from .session import Session

NODES = 50
SETTLE_SECONDS = 10  # a new link is timed more often at first
REST_SECONDS = 20
JOIN_SECONDS = 1  # between nodes, near the end
PATIENCE_SECONDS = 60


def _pair(nodes: list[Node]) -> None:
    """Stores what `peer add` would, without running it for each pair."""
    def stored(node: Node) -> Any:
        return json.loads((node.home / "peers.json").read_text())
    for node in nodes[1:]:
        nodes[0].trust(node)
    nodes[1].trust(nodes[0])
    form = stored(nodes[0])
    everyone = form["peers"] + stored(nodes[1])["peers"]
    for node in nodes:
        others = [peer for peer in everyone if peer["name"] != node.name]
        (node.home / "peers.json").write_text(json.dumps({**form, "peers": others}))


def _direct(node: Node) -> int:
    return sum(peer["via"] == peer["name"] for peer in node.json("mesh", "status")["peers"])


def _reached(node: Node) -> int:
    """Those with a tunnel and a route. On busy cores the route may be through a third node."""
    return sum(peer["tunnel"] == peer["state"] == "up"
               for peer in node.json("mesh", "status")["peers"])


def _sessions(nodes: list[Node]) -> int:
    return sum(peer["sessions"] for node in nodes for peer in node.json("mesh", "status")["peers"])


def mesh_size(session: Session) -> None:
    """the mesh service on 50 nodes, each with a tunnel to each"""
    count = min(session.scaled(NODES), 200)
    with Lab(session.folder) as lab:
        mesh, switch = Mesh(lab), lab.switch()
        nodes = [mesh.node(f"node{n}") for n in range(1, count + 1)]
        wires = [mesh.plug(node.host, switch, f"203.0.113.{n}/24")
                 for n, node in enumerate(nodes, 1)]
        # Namespaces share one table of neighbours, which holds only 1,024 that can expire.
        hardware = [wire.a.host.interface(wire.interface)["address"] for wire in wires]
        for wire in wires:
            wire.a.host.ip(*(f"neigh add {other.a.address} lladdr {address} dev {wire.interface}"
                             for other, address in zip(wires, hardware) if other is not wire))
        _pair(nodes)
        # One after another: the nodes share these cores, and would time each other's waits.
        began = time.monotonic()
        for place, node in enumerate(nodes):
            last = time.monotonic()
            mesh.up(node, only=["mesh"])
            wait_for(lambda: _reached(node) == place, f"{node.name} to join", PATIENCE_SECONDS, 0.2)
            time.sleep(JOIN_SECONDS * (place < count - 1) * place / NODES)
        for node in nodes:
            wait_for(lambda: _reached(node) == count - 1, f"{node.name} to reach all",
                     PATIENCE_SECONDS, 0.5)
        ended = time.monotonic()
        for node in nodes[1:]:
            mesh.wait_ping(nodes[0], node)
        time.sleep(SETTLE_SECONDS * min(session.scale, 1))

        pids = {node.name: [node.pid("mesh")] for node in nodes}
        everything = [pid for own in pids.values() for pid in own]
        sessions = _sessions(nodes)

        def sent() -> int:
            return sum(wire.counters()[1] - wire.a.host.counters(INTERFACE)[1] for wire in wires)
        before = sent(), cpu_seconds(everything), time.monotonic()
        time.sleep(session.scaled(REST_SECONDS))
        share = count * (time.monotonic() - before[2])
        traffic, cpu = (sent() - before[0]) / share, (cpu_seconds(everything) - before[1]) / share
        memory = Memory(pids)
        memory.sample()
        remade = (_sessions(nodes) - sessions) // 2
        direct = sum(map(_direct, nodes)) / (count * (count - 1))
    print_table(f"A mesh of {count} nodes, with {count * (count - 1) // 2} tunnels",
                ["what", "measured"],
                [["starting them in turn, until each reaches each, s", figure(ended - began)],
                 ["of that, from the start of the last, s", figure(ended - last)],
                 ["idle, sent by a node, KiB/s", figure(traffic / KiB)],
                 ["idle, % of a core for a node", figure(100 * cpu)],
                 ["largest PSS of a node, MiB",
                  figure(max(peak.pss for peak in memory.peak.values()) / MiB)],
                 ["largest RSS of a node, MiB",
                  figure(max(peak.rss for peak in memory.peak.values()) / MiB)],
                 ["routes that are direct, %", figure(100 * direct)],
                 ["tunnels set up again while idle", str(remade)]])


SCENARIOS = [mesh_size]
