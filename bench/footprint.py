"""The memory of a node's four services."""

import time

from .copies import copy_afresh
from .data import MiB
from .meter import Memory, Usage
from .rig import Rig
from .session import Session, mebibytes, print_table
from .tools import Fourwire

SETTLE_SECONDS = 1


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
