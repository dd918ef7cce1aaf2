"""Scenarios on far wires: how much a job fills, what it adds to a ping, how soon it begins."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median
from typing import Iterator

from netlab import Lab, LabError, Node
from netlab.mesh import INTERFACE, Mesh
from netlab.ping import Pinger

from . import data
from .data import MiB, Source
from .report import amount, figure, print_table
from .session import Session

ACTIONS = ("send", "get")
# What each host's routes say. With `lock`, no program may choose another.
CONTROLS = {"CUBIC by default": ["cubic"], "only CUBIC": ["lock", "cubic"]}
# File bytes in a full frame of 1,514, over IPv4 and through the mesh.
PAYLOAD = {False: 1448 / 1514, True: 1328 / 1478}
TABLE = 77  # of routes, ahead of the mesh's own
PING_EVERY = 0.05


@dataclass
class Line:
    mbit: int
    rtt_ms: int
    buffer_ms: int
    loss_percent: float = 0

    def __str__(self) -> str:
        loss = f" and {self.loss_percent:g}% loss" if self.loss_percent else ""
        return f"{self.mbit:,} Mbit/s at {self.rtt_ms} ms{loss}"


class Far:
    """Two nodes at the ends of a line. `desk` has the command, and `nas` shares the sources."""

    def __init__(self, lab: Lab, session: Session, line: Line, control: str, mesh: bool) -> None:
        hosts = lab.host("desk"), lab.host("nas")
        # No gateway serves a public caller, so there the mesh is the only way.
        net = "203.0.113" if mesh else "10.77.1"
        self.wire = lab.long_wire(*hosts, line.rtt_ms, ipv6=False,
                                  addresses=([f"{net}.1/24"], [f"{net}.2/24"]))
        self._folder = session.folder
        config = f"[shares]\nsources = {session.folder / 'far'}"
        if mesh:
            overlay = Mesh(lab)
            self.desk = overlay.node(hosts[0])
            self.nas = overlay.node(hosts[1], f"endpoint = {self.wire.b.address}", config)
        else:
            self.desk, self.nas = lab.node(hosts[0]), lab.node(hosts[1], config=config)
        self.desk.pair(self.nas)
        self.nas.up()
        self.desk.up()
        self.desk.wait_route(self.nas, "mesh" if mesh else "ethernet")
        for node, other, end in ((self.desk, self.nas, self.wire.b),
                                 (self.nas, self.desk, self.wire.a)):
            if mesh:
                self._set_control(node, overlay.address(other), INTERFACE, control)
            else:
                self._set_control(node, end.address, self.wire.interface, control)
        self.wire.bottleneck(line.mbit, line.buffer_ms, line.loss_percent)

    @staticmethod
    def _set_control(node: Node, address: str, interface: str, control: str) -> None:
        """By a route, since a namespace may not make CUBIC its default where the host has BBR."""
        node.host.sysctl("net.ipv4.tcp_congestion_control", "reno")
        family = "-6" if ":" in address else "-4"
        node.host.run("ip", family, "route", "add", address, "dev", interface, "table", TABLE,
                      "congctl", *CONTROLS[control])
        node.host.run("ip", family, "rule", "add", "priority", 1, "to", address, "lookup", TABLE)

    def copy(self, action: str, source: Source) -> tuple[float, int]:
        """Seconds from the command's start to its end, and the most streams that it had."""
        name = source.path.name
        words = (str(source.path), "nas:") if action == "send" else (f"nas:sources/{name}", ".")
        copy = (self.nas.inbox if action == "send" else self.desk.files) / name
        began = time.monotonic()
        job = self.desk.start(action, *words, "--json")
        job.process.wait()
        seconds = time.monotonic() - began
        summary = job.wait().json
        data.verify(source, copy)
        data.remove(copy)
        return seconds, max(route["streams"] for route in summary["routes"])


@contextlib.contextmanager
def far_nodes(session: Session, line: Line, control: str, mesh: bool = False) -> Iterator[Far]:
    with Lab(session.folder) as lab:
        yield Far(lab, session, line, control, mesh)


@contextlib.contextmanager
def far_file(session: Session, size: int) -> Iterator[Source]:
    source = data.make_file(session.path("far"), size)
    try:
        yield source
    finally:
        data.remove(source.path.parent)


def _fill(session: Session, line: Line, size: int, ways: list[bool], at_once: int) -> None:
    """The mesh's headers alone take a tenth of the wire, so there they count as filling it."""
    rows = []
    cases = [(mesh, control) for mesh in ways for control in CONTROLS]
    with far_file(session, session.scaled(size)) as source, contextlib.ExitStack() as stack:
        labs = [stack.enter_context(far_nodes(session, line, control, mesh))
                for mesh, control in cases]
        for action in ACTIONS:
            with ThreadPoolExecutor(at_once) as pool:
                copies = [pool.submit(far.copy, action, source) for far in labs]
            for (mesh, control), copy in zip(cases, copies):
                seconds, streams = copy.result()
                way = "through the mesh" if mesh else "directly"
                share = source.size * 8 / 1e6 / seconds / line.mbit
                rows.append([way, control, action, figure(seconds), str(streams),
                             f"{share:.1%}", f"{share / PAYLOAD[mesh]:.1%}"])
                session.at_least(f"{line}, {way}, {control}: the share that `{action}` fills with "
                                 + ("its packets" if mesh else "file bytes"),
                                 share / PAYLOAD[mesh] if mesh else share, 0.9)
    print_table(f"One file of {amount(source.size)} on {line}, once",
                ["way", "hosts", "job", "s", "streams", "file bytes", "with headers"], rows)


def lossy(session: Session) -> None:
    """the share that a job fills of 50 Mbit/s at 80 ms and 1% loss, directly and by the mesh"""
    _fill(session, Line(50, 80, 80, 1), 256 * MiB, [False, True], at_once=4)


def long_fast(session: Session) -> None:
    """the share that a job fills of 1 Gbit/s at 80 ms"""
    _fill(session, Line(1000, 80, 80), 3072 * MiB, [False], at_once=1)


@contextlib.contextmanager
def _pinging(far: Far) -> Iterator[list[float]]:
    """The round trips in ms, from the start of the block to its end."""
    times: list[float] = []
    done = threading.Event()

    def ping() -> None:
        with Pinger(far.desk.host, far.wire.b.address) as pinger:
            while not done.wait(PING_EVERY):
                times.append(1000 * (pinger.first_answer(timeout=3) or 3))
    thread = threading.Thread(target=ping)
    thread.start()
    try:
        yield times
    finally:
        done.set()
        thread.join()
    if not times:
        raise LabError("the job ended before the first ping")


def uplink(session: Session) -> None:
    """what a job adds to a ping on 20 Mbit/s with a buffer of one second"""
    line, rows = Line(20, 20, 1000), []
    with far_file(session, session.scaled(48 * MiB)) as source:
        for control in CONTROLS:
            with far_nodes(session, line, control) as far:
                for action in ACTIONS:
                    with _pinging(far) as times:
                        seconds, _ = far.copy(action, source)
                    added = sorted(max(0, each - line.rtt_ms) for each in times)
                    high = added[len(added) * 95 // 100]
                    share = source.size * 8 / 1e6 / seconds / line.mbit / PAYLOAD[False]
                    rows.append([control, action, f"{share:.1%}",
                                 *map(figure, (median(added), high, added[-1]))])
                    session.under(f"{line}, {control}: added to 95% of pings by `{action}`", high,
                                  50, "ms")
    print_table(f"A ping beside a job on {line}, with a buffer of 1 s",
                ["hosts", "job", "wire filled", "median added, ms", "95%, ms", "most, ms"], rows)


def round_trips(session: Session) -> None:
    """how many round trips a small job takes, with a ticket and without"""
    line, rows = Line(1000, 300, 100), []
    with far_file(session, 1024) as source:
        for action in ACTIONS:
            with far_nodes(session, line, "CUBIC by default") as far:
                counts = [far.copy(action, source)[0] * 1000 / line.rtt_ms for _ in range(2)]
            rows.append([action, *(f"{count:.1f}" for count in counts)])
    print_table("Round trips from the start of a 1 KiB job to its end, with the route known",
                ["job", "the first", "with a ticket"], rows)


SCENARIOS = [lossy, long_fast, uplink, round_trips]
