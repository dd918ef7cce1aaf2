"""How soon real nodes change paths, whether they flap, and how twenty of them converge."""

import argparse
import filecmp
import math
import os
import random
import time
from itertools import permutations, product
from typing import Callable, Optional

from netlab import Lab, LabError, Mesh, Node, Wire, wait_for
from netlab.triangle import Triangle, public_wire

PATIENCE = 120
SETTLE = 10  # seconds
Graph = dict[tuple[Node, Node], float]  # round trips in ms, both ways


def row(what: str, figure: str, target: str = "") -> None:
    print(f"| {what} | {figure} | {target} |", flush=True)


def time_paths(mesh: Mesh, _: float) -> None:
    triangle = Triangle(mesh)
    desk, nas = triangle.desk, triangle.nas
    mesh.up(desk, nas)
    desk.wait_route(nas, "mesh")
    source = desk.files / "film"
    source.write_bytes(os.urandom(24 << 20))
    job = desk.start("send", source, "nas:", "--limit", "500K")
    time.sleep(SETTLE / 2)

    def step(what: str, change: Callable[[], object], path: str, target: str = "") -> None:
        start = time.monotonic()
        change()
        triangle.wait(path)
        row(what, f"{time.monotonic() - start:.1f} s", target)
        time.sleep(1)
    step("to a relay that starts late", lambda: mesh.up(triangle.relay), "relay", "10 s")
    step("off a cut relay", triangle.far.cut, "direct", "3 s")
    step("back to the mended relay", triangle.far.mend, "relay")
    step("to a direct link that became faster", lambda: triangle.direct.delay(20), "direct", "20 s")
    step("off a link with 20% loss", lambda: triangle.direct.cut(20), "relay")
    throughout = "ran throughout" if job.is_running() else "ended early"
    job.wait(timeout=PATIENCE)
    if not filecmp.cmp(source, nas.inbox / source.name, shallow=False):
        raise LabError("the file arrived damaged")
    row("one file's transfer", f"{throughout}, and is whole")


def count_flaps(mesh: Mesh, seconds: float) -> None:
    desk, nas, left, right = nodes = [mesh.node(name) for name in ("desk", "nas", "left", "right")]
    legs = list(product((desk, nas), (left, right)))
    wires = [public_wire(mesh, *leg, number, 40) for number, leg in enumerate(legs)]
    for leg in legs:
        mesh.pair(*leg)
    mesh.pair(desk, nas)
    mesh.up(*nodes, only=["mesh"])
    mesh.wait_ping(desk, nas)
    time.sleep(SETTLE)

    def watch(what: str) -> None:
        seen = []
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            seen.append((mesh.peer(desk, nas)["via"], mesh.peer(nas, desk)["via"]))
            time.sleep(0.2)
        changes = sum(before != after for before, after in zip(seen, seen[1:]))
        row(f"changes of path in {seconds:.0f} s {what}", str(changes), "no flapping")
    for wire in wires:
        wire.delay(40, jitter_ms=10)
    watch("with 10 ms of jitter")
    for wire in wires:
        wire.delay(40)
        for end in wire.ends:
            end.host.run("tc", "qdisc", "replace", "dev", end.interface, "root", "tbf",
                         "rate", "10mbit", "burst", "32k", "latency", "150ms")
    nas.host.spawn("iperf3", "--server", "--logfile", os.devnull)
    wait_for(lambda: ":5201" in nas.host.run("ss", "-ltn").stdout, "iperf3")
    desk.host.spawn("iperf3", "--client", mesh.address(nas), "--time", int(seconds) + 10,
                    "--congestion", "cubic", "--logfile", os.devnull)
    before = sum(wire.bytes() for wire in wires[:2])
    watch("with a saturating transfer")
    mbit = (sum(wire.bytes() for wire in wires[:2]) - before) * 8 / seconds / 1e6
    rtt = max(mesh.peer(desk, relay)["tunnel_rtt_ms"] for relay in (left, right))
    row("its 10 Mbit/s, 40 ms link", f"{mbit:.0f} Mbit/s, {rtt:.0f} ms")


def best_paths(nodes: list[Node], graph: Graph) -> Graph:
    best = {(a, b): 0 if a is b else graph.get((a, b), math.inf) for a, b in product(nodes, nodes)}
    for via, a, b in product(nodes, repeat=3):
        best[a, b] = min(best[a, b], best[a, via] + best[via, b])
    return best


def worst_excess(mesh: Mesh, nodes: list[Node], graph: Graph) -> Optional[float]:
    """The most ms by which a path exceeds the best; None unless each is within its allowance."""
    named = {node.name: node for node in nodes}
    owners = {mesh.address(node).replace("::1", "::/64"): node for node in nodes}
    hop = {(node, owners.get(route["to"])): named.get(route["via"]) for node in nodes
           for route in node.json("mesh", "routes")["routes"] if route["selected"]}
    best, worst = best_paths(nodes, graph), 0.0
    for start, goal in permutations(nodes, 2):
        at, rtt, hops = start, 0.0, 0
        while (after := hop.get((at, goal))) and hops < len(nodes):
            at, rtt, hops = after, rtt + graph[at, after], hops + 1
        ideal = best[start, goal]
        if ideal < math.inf and (at is not goal or rtt > ideal + max(20 * hops, ideal / 5)):
            return None
        worst = max(worst, rtt - ideal)
    return worst


def run_twenty(mesh: Mesh, _: float) -> None:
    chance = random.Random(1)
    nodes = [mesh.node(f"n{number}") for number in range(20)]
    graph: Graph = {}
    wires: list[Wire] = []
    for number, node in enumerate(nodes):
        for other in chance.sample(nodes[:number], min(number, 2)):
            graph[node, other] = graph[other, node] = chance.randint(10, 150)
            wires.append(public_wire(mesh, node, other, len(wires), graph[node, other]))
            mesh.pair(node, other)
        mesh.address(node)

    def converge(what: str, change: Callable[[], object], alive: list[Node]) -> None:
        start = time.monotonic()
        change()
        wait_for(lambda: worst_excess(mesh, alive, graph) is not None, what, PATIENCE, every=0.1)
        row(f"20 nodes, {len(wires)} links: all paths good {what}",
            f"{time.monotonic() - start:.1f} s")
    converge("after the start", lambda: mesh.up(*nodes, only=["mesh"]), nodes)
    for node in nodes[:-1]:
        mesh.wait_ping(nodes[-1], node)
    time.sleep(SETTLE)
    before = sum(wire.bytes() for wire in wires)
    time.sleep(SETTLE)
    idle = (sum(wire.bytes() for wire in wires) - before) / SETTLE / len(wires) / 2
    row("an idle link, each way, on the wire", f"{idle:.0f} bytes/s")
    row("the worst path over the best", f"{worst_excess(mesh, nodes, graph)} ms", "20 ms a hop")
    hub = max(nodes, key=lambda node: sum(a is node for a, _ in graph))
    converge("after the busiest crashes", hub.crash, [node for node in nodes if node is not hub])
    converge("after it returns", lambda: mesh.up(hub, only=["mesh"]), nodes)


SCENARIOS = {"paths": time_paths, "flaps": count_flaps, "twenty": run_twenty}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-routing BENCH=", description=__doc__)
    parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="by default, all")
    parser.add_argument("--seconds", type=float, default=60, help="of each watch for flapping")
    options = parser.parse_args()
    print("| what | measured | target |\n|---|---|---|")
    for name in options.scenario or SCENARIOS:
        with Lab() as lab:
            SCENARIOS[name](Mesh(lab), options.seconds)


if __name__ == "__main__":
    main()
