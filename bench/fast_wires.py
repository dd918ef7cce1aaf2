"""Scenarios on wires so fast that the processor is the limit."""

from pathlib import Path
from statistics import median

from netlab.util import Word

from .copies import interleave, seconds
from .data import GiB
from .report import amount, figure, print_table
from .rig import Rig
from .session import Session
from .tools import TOOLS, BareLoop, Fourwire, Run, Tool
from .wires import SHAPED_MBIT

WIRES = {"plain": "thunderbolt", "TLS": "ethernet"}


class BareTlsLoop(BareLoop):
    def _command(self, verb: str, file: Path) -> list[Word]:
        return [*super()._command(verb, file), "tls"]


def _print(title: str, runs: dict[str, list[Run]], size: int) -> None:
    def gbit(time: float) -> str:
        return figure(size * 8 / 1e9 / time)
    print_table(title, ["tool", "Gbit/s", "slowest", "fastest", "runs", "CPU-s"],
                [[name, gbit(seconds(its)), gbit(max(run.seconds for run in its)),
                  gbit(min(run.seconds for run in its)), str(len(its)),
                  f"{median(run.cpu for run in its):.2f}"] for name, its in runs.items()])


def limits(session: Session) -> None:
    """one 2 GiB file by send and by get, beside the bare loops and rclone"""
    source = session.big
    with Rig(session.folder) as rig:
        tools: dict[str, Tool] = {
            "bare loop, plain": BareLoop(rig, source), "bare loop, TLS": BareTlsLoop(rig, source),
            "rclone, plain": TOOLS["rclone-http"][1](rig, source),
            "rclone, TLS": TOOLS["rclone-https"][1](rig, source)}
        for kind, wire in WIRES.items():
            tools[f"`send`, {kind}"] = Fourwire(rig, source, [wire])
            tools[f"`get`, {kind}"] = Fourwire(rig, source, [wire], get=True)
        runs = interleave(tools, session.runs)
    title = f"One file of {amount(source.size)}"
    _print(f"{title}, each way", runs, source.size)
    for kind, rival, least in (("plain", "bare loop", 0.95), ("TLS", "bare loop", 0.9),
                               ("plain", "rclone", 2), ("TLS", "rclone", 1.7)):
        for ours in (f"`send`, {kind}", f"`get`, {kind}"):
            session.at_least(f"{title}, {ours}, against {rival}",
                             seconds(runs[f"{rival}, {kind}"]) / seconds(runs[ours]), least)


def shaped_cost(session: Session) -> None:
    """the services' CPU time for TLS at 2,500 Mbit/s, over that on an unshaped wire"""
    source = session.big
    with Rig(session.folder) as free, Rig(session.folder) as shaped:
        shaped.wires["ethernet"].shape(SHAPED_MBIT)
        tools: dict[str, Tool] = {}
        for name, rig in ("unshaped", free), ("shaped", shaped):
            tools[f"bare loop, {name}"] = BareTlsLoop(rig, source)
            tools[f"`send`, {name}"] = Fourwire(rig, source, ["ethernet"])
            tools[f"`get`, {name}"] = Fourwire(rig, source, ["ethernet"], get=True)
        runs = interleave(tools, session.runs)
    services = {name: median(sum(run.server_cpu.values()) for run in its)
                for name, its in runs.items()}
    title = f"TLS at {SHAPED_MBIT / 1000:g} Gbit/s"
    print_table(f"{title}: CPU-s a GiB", ["job", "the services", "the machine, with the shaper"],
                [[name, "" if name.startswith("bare") else
                  figure(services[name] * GiB / source.size),
                  figure(median(run.cpu for run in its) * GiB / source.size)]
                 for name, its in runs.items()])
    for job in "`send`", "`get`":
        session.under(f"{title}: the services' CPU time for {job}, over unshaped",
                      services[f"{job}, shaped"] / services[f"{job}, unshaped"], 1.2, "times")


SCENARIOS = [limits, shaped_cost]
