"""What a node takes of the machine."""

import time

from .copies import copy_afresh
from .data import MiB
from .meter import Memory, Usage, cpu_seconds
from .report import figure, mebibytes, print_table
from .rig import Rig, supervisor_pid
from .session import Session
from .tools import Fourwire

SETTLE_SECONDS = 1
REST_SECONDS = 30


def _at_rest(tool: Fourwire) -> Memory:
    time.sleep(SETTLE_SECONDS)
    sampled = Memory(tool.servers)
    sampled.sample()
    return sampled


def memory(session: Session) -> None:
    """a node's four services, idle and busy"""
    rows = []
    worst = {"idle": Usage(), "busy": Usage()}

    def note(state: str, when: str, sampled: Memory) -> None:
        peaks = [sampled.peak["sender"], sampled.peak["receiver"]]
        rows.append([f"{state}, {when}", *(mebibytes(n) for p in peaks for n in (p.pss, p.rss))])
        peaks.append(worst[state])
        worst[state] = Usage(max(p.pss for p in peaks), max(p.rss for p in peaks))

    # One pair at a time: each further process would shrink the others' share of the libraries.
    for protection, wire in (("plain", "thunderbolt"), ("TLS", "ethernet")):
        with Rig(session.folder) as rig:
            tool = Fourwire(rig, session.big, [wire])
            note("idle", f"before the {protection} jobs", _at_rest(tool))
            for what, tool.source in (("one file", session.big), ("small files", session.small)):
                run = copy_afresh(tool, True)
                assert run.memory
                note("busy", f"{what}, {protection}", run.memory)
            note("idle", f"after the {protection} jobs", _at_rest(tool))
    print_table("A node's four services, MiB",
                ["state", "sender PSS", "sender RSS", "receiver PSS", "receiver RSS"], rows)
    for state, most in (("idle", 40), ("busy", 200)):
        session.under(f"Four services, {state}: PSS", worst[state].pss / MiB, most, "MiB")
        session.under(f"Four services, {state}: summed RSS", worst[state].rss / MiB, most, "MiB")


def rest(session: Session) -> None:
    """a node with its supervisor, for 30 s after two jobs"""
    with Rig(session.folder) as rig:
        tool = Fourwire(rig, session.big, ["ethernet"])
        for tool.source in (session.big, session.small):
            copy_afresh(tool, False)
        supervisors = {node.name: [supervisor_pid(node)] for node in (tool.a, tool.b)}
        nodes = {end: pids + supervisors[end] for end, pids in tool.servers.items()}
        time.sleep(SETTLE_SECONDS)
        period = session.scaled(REST_SECONDS)
        before = {end: cpu_seconds(nodes[end]) for end in nodes}
        time.sleep(period)
        shares = {end: 100 * (cpu_seconds(nodes[end]) - before[end]) / period for end in nodes}
        sampled = Memory(supervisors)  # the services are their children
        sampled.sample()
    print_table("A node at rest", ["node", "PSS, MiB", "% of a core"],
                [[end, mebibytes(sampled.peak[end].pss), figure(shares[end])] for end in nodes])
    session.under("A node at rest: PSS", max(p.pss for p in sampled.peak.values()) / MiB, 25, "MiB")
    session.under("A node at rest: CPU", max(shares.values()), 0.1, "% of a core")
