"""What is measured, and how it is reported. Runs are interleaved, and figures are their medians."""

import math
import sys
from dataclasses import dataclass, field
from statistics import median
from typing import Callable, Iterable, Mapping, Sequence, TypeVar

from netlab import Lab, LabError

from ..report import figure, print_table
from . import loads, profile, tunnels
from .loads import Test
from .tunnels import Tunnel

T = TypeVar("T")
RIVAL = "wireguard-go"
SLOW_MBIT = 50


@dataclass
class Bench:
    lab: Lab
    tunnels: dict[str, Tunnel]
    tests: list[Test]
    runs: int
    seconds: int
    offered: float  # Gbit/s
    targets: list[list[str]] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)  # why, for each run that failed once

    def race(self, among: Mapping[str, Tunnel],
             measure: Callable[[Tunnel], T]) -> dict[str, list[T]]:
        results: dict[str, list[T]] = {name: [] for name in among}
        for _ in range(self.runs):
            for name, tunnel in among.items():
                try:
                    results[name].append(measure(tunnel))
                except LabError as error:
                    self.repeated.append(f"{name}: {error}")
                    results[name].append(measure(tunnel))
        return results

    def table(self, title: str, rows: Mapping[str, Mapping[str, float]], least: float = 0,
              most: float = math.inf) -> None:
        """With the mesh's ratio to its rival, whose worst is judged if there is a bound."""
        names = list(next(iter(rows.values())))
        ratios = {test: row["mesh"] / row[RIVAL] if row[RIVAL] else math.inf
                  for test, row in rows.items() if "mesh" in row and RIVAL in row}
        print_table(title, ["", *(tunnels.MAKERS[name][0] for name in names),
                            *[f"Fourwire / {RIVAL}"] * bool(ratios)],
                    [[test, *map(shown, row.values()),
                      *([f"{ratios[test]:.2f}x"] if ratios else [])]
                     for test, row in rows.items()])
        if ratios and (least or most < math.inf):
            met = [least <= ratio <= most for ratio in ratios.values()]
            worst = (min if least else max)(ratios.values())
            self.targets.append([title, f"{worst:.2f}x" + " at worst" * (len(met) > 1),
                                 f"at least {least:g}x" if least else f"at most {most:g}x",
                                 "met" if all(met) else
                                 f"**missed** in {met.count(False)} of {len(met)}"])


def shown(value: float) -> str:
    return "lost" if math.isinf(value) else figure(value)


def medians(results: Mapping[str, Iterable[T]], of: Callable[[T], float]) -> dict[str, float]:
    return {name: median(map(of, runs)) for name, runs in results.items()}


def each_test(bench: Bench, measure: Callable[[Tunnel, Test], T]) -> dict[str, dict[str, list[T]]]:
    results = {}
    for test in bench.tests:
        print(f"bench: {test}", file=sys.stderr)
        results[str(test)] = bench.race(bench.tunnels, lambda tunnel: measure(tunnel, test))
    return results


def tcp(bench: Bench) -> None:
    """throughput, and ping beside it"""
    results = each_test(bench, lambda tunnel, test: loads.saturate(tunnel, test, bench.seconds))

    def rows(of: Callable[[loads.Saturated], float]) -> dict[str, dict[str, float]]:
        return {test: medians(runs, of) for test, runs in results.items()}
    bench.table("Throughput, Gbit/s", rows(lambda run: run.gbits), least=1.7)
    bench.table("Ping p99 under saturation, ms", rows(lambda run: run.percentile(0.99)), most=0.25)


def cpu(bench: Bench) -> None:
    """busy cores of the whole machine at a fixed load"""
    results = each_test(bench, lambda tunnel, test: loads.cores_per_gbit(
        tunnel, test, min(bench.seconds, 2), bench.offered))
    bench.table(f"Busy cores per Gbit/s, with {bench.offered:g} Gbit/s offered",
                {test: medians(runs, float) for test, runs in results.items()}, most=0.6)


def small(bench: Bench) -> None:
    """64-byte packets a second"""
    results = bench.race(bench.tunnels, lambda tunnel: loads.packets_a_second(tunnel, 1))
    bench.table("64-byte packets, thousands a second",
                {"UDP, out": medians(results, lambda rate: rate / 1000)}, least=1.5)


def slow(bench: Bench) -> None:
    """ping beside 8 streams that fill a slow wire"""
    among = {name: bench.tunnels[name] for name in ("mesh", RIVAL) if name in bench.tunnels}
    for tunnel in among.values():
        tunnel.wires[0].shape(SLOW_MBIT)
    results = bench.race(among,
                         lambda tunnel: loads.saturate(tunnel, Test(8, "out"), bench.seconds))
    for tunnel in among.values():
        tunnel.wires[0].shape(None)
    bench.table(f"8 streams on a wire shaped to {SLOW_MBIT} Mbit/s", {
        "throughput, Mbit/s": medians(results, lambda run: run.gbits * 1000),
        "ping median, ms": medians(results, lambda run: run.percentile(0.5)),
        "ping p99, ms": medians(results, lambda run: run.percentile(0.99))})


def paths(bench: Bench) -> None:
    """direct, relayed and steered throughput"""
    ways: Sequence[tuple[str, Callable[[Lab], Tunnel]]] = (
        ("direct", tunnels.direct), ("relayed by a third node", tunnels.relayed),
        ("steered through a waypoint", tunnels.steered))
    results = bench.race({name: make(bench.lab) for name, make in ways},
                         lambda tunnel: loads.saturate(tunnel, Test(1, "out"), bench.seconds))
    rates = medians(results, lambda run: run.gbits)
    print_table("Paths through the mesh, 1 stream", ["", "Gbit/s", "of direct"],
                [[name, figure(rate), f"{rate / rates['direct']:.2f}x"]
                 for name, rate in rates.items()])


def costs(bench: Bench) -> None:
    """a profile of the mesh at both ends; needs perf"""
    tunnel = bench.tunnels.get("mesh") or tunnels.direct(bench.lab)
    shares = profile.shares(tunnel, Test(1, "out"), bench.seconds + 1, bench.lab.folder)
    print_table("Where the mesh's CPU time goes, 1 direct stream", ["", "share"],
                [[name, f"{share:.1%}"] for name, share in shares.items()])
    share = shares.get(profile.FORWARDING, 0)
    bench.targets.append(["The forwarding step's share of the mesh's CPU time", f"{share:.1%}",
                          "under 5%", "met" if share < 0.05 else "**missed**"])


SCENARIOS = {scenario.__name__: scenario for scenario in (tcp, cpu, small, slow, paths, costs)}
