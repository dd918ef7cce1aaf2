"""Many paired nodes send to one at the same moment."""

import pytest

from footprint import assert_memory_is_bounded
from netlab import Lab, wait_for
from netlab.machine import build_library
from rig import PATIENCE_S, SHIM, scratch_parent
from sending import running_jobs, start_send
from trees import KiB, MiB, assert_same, make_file

SENDERS = 32


@pytest.fixture
def lab():
    with Lab(scratch_parent()) as made:
        yield made


def test_many_paired_senders_at_once_all_finish(lab):
    switch, hosts = lab.switch(), [lab.host(f"host{n}") for n in range(5)]
    for n, host in enumerate(hosts, 1):
        lab.attach(host, switch, "ethernet", f"10.77.0.{n}/24", ipv6=False)
    nas, stall = lab.node(hosts[0], "nas"), lab.folder / "stall"
    nas.env.update(LD_PRELOAD=str(build_library(SHIM, lab.folder)), SHIM_DISK=str(nas.inbox),
                   SHIM_STALL=str(stall))
    card = nas.card()
    senders = [lab.node(hosts[1 + n % 4], f"sender{n}", f"[node]\nport = {6000 + n}")
               for n in range(SENDERS)]
    for n, sender in enumerate(senders):
        sender.run("peer", "add", card)
        nas.trust(sender)
        for name, size in {"large": 3 * MiB, "small": KiB}.items():
            make_file(sender.files / sender.name / name, size, n)
    nas.up()
    for sender in senders:
        sender.up().wait_route(nas, "ethernet")
    # The disk holds each job until all are running.
    stall.touch()
    jobs = [start_send(sender, sender.name) for sender in senders]
    wait_for(lambda: len(running_jobs(nas)) == SENDERS or not all(job.is_running() for job in jobs),
             "every job to run", PATIENCE_S, 0.1)
    assert all(job.is_running() for job in jobs), [job.so_far().err for job in jobs]
    stall.unlink()
    for sender, job in zip(senders, jobs):
        job.wait(timeout=PATIENCE_S)
        assert_same(sender.files / sender.name, nas.inbox / sender.name)
    assert_memory_is_bounded(nas)
    nas.down()
    assert not [report for node in lab.nodes for report in node.sanitizer_reports()]
