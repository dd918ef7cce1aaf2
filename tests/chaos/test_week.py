"""A simulated week of a scheduled mirror leaves memory, descriptors and the state folder flat."""

import os
import re
from pathlib import Path

from netlab import Lab, wait_for
from netlab.machine import build_library
from netlab.node import SERVICES
from scheduling import Clock, schedule
from soak import HEAP, SETTLE_S, gauge, leaks, use_of
from trees import KiB, assert_same, make_file

EVERY_S = 3600
RUNS_A_DAY = 86400 // EVERY_S
WARM_DAYS = 5  # by then the history is full


def state_bytes(node):
    """The logs have a limit of their own, and SQLite's log is as long as it has ever been."""
    return sum(path.stat().st_size for path in (node.home / "state").rglob("*")
               if path.is_file() and not re.search(r"\.log|-wal$", path.name))


def test_a_week_of_runs_leaves_nothing_behind(tmp_path):
    with Lab() as lab:
        hosts = lab.host("desk"), lab.host("nas")
        lab.wire(*hosts, "ethernet")
        a, b = nodes = [lab.node(host) for host in hosts]
        a.pair(b)
        source, told = a.files / "photos", a.files / "told"
        for number in range(20):
            make_file(source / f"kept/{number}", KiB, number)
        a.configure(f"[job photos]\nfrom = {source}\nto = nas:\nevery = {EVERY_S}s\nmirror = yes\n"
                    f"limit = 08:00-18:00 100M\non_success = echo >>{told}")
        clock = Clock(a, tmp_path, "2030-01-07 00:00")
        gauges = {(node.name, service): gauge(tmp_path / node.name, service)
                  for node in nodes for service in SERVICES}
        for node in nodes:
            preload = f"{build_library(HEAP, tmp_path)} {node.env.get('LD_PRELOAD', '')}"
            node.env.update(LD_PRELOAD=preload, HEAP_FOLDER=str(tmp_path / node.name),
                            GLIBC_TUNABLES="glibc.malloc.tcache_count=0")
        b.up()
        supervisor = Path(f"/proc/{a.up().json('status')['supervisor']['pid']}/fd")

        def await_run():
            def ran():
                job = schedule(a, "photos")
                assert not job["record"]["failures"], job["record"]["reason"]
                return job["record"]["last_success"] >= clock.now - 1 and job["state"] == "idle"
            wait_for(ran, "the run", timeout=30, every=0.02)

        def live(days):
            for _ in range(days * RUNS_A_DAY):
                for old in source.glob("shot*"):
                    old.unlink()
                make_file(source / f"shot{clock.now}", 300 * KiB, clock.now)
                clock.jump(clock.now + EVERY_S + 60)
                await_run()
            assert_same(source, b.inbox / "photos")

        def measure():
            return {(node.name, service): use_of(node, service, gauges[node.name, service])
                    for node in nodes for service in SERVICES}
        await_run()
        live(WARM_DAYS)
        before, stored = measure(), [state_bytes(node) for node in nodes]
        descriptors = len(os.listdir(supervisor))
        live(7)
        try:
            wait_for(lambda: not leaks(before, measure()), "use to settle", SETTLE_S, 0.5)
        finally:
            assert not leaks(before, measure())
        assert len(os.listdir(supervisor)) <= descriptors + 1
        for node, size in zip(nodes, stored):
            assert state_bytes(node) <= size + 64 * KiB
            assert (node.home / "state/jobs.db-wal").stat().st_size <= 2048 * KiB
        assert len(told.read_text()) > (WARM_DAYS + 6) * RUNS_A_DAY
        assert not lab.stop_nodes()
