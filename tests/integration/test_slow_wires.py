"""Wires that answer late, or not yet."""

import os
import signal
import time

import pytest

from netlab import stop_processes, wait_for
from routing import ask, start
from trees import MiB, assert_same, make_file, make_tree


@pytest.fixture
def far(lab):
    """Two running nodes, not yet paired, on 2 Mbit/s with a round trip of 1.5 s."""
    desk, nas = lab.host("desk"), lab.host("nas")
    lab.long_wire(desk, nas, 1500, ipv6=False).shape(2)
    a, b = lab.node(desk), lab.node(nas)
    start(a, b)
    return a, b


def use_every_command(a):
    commands = [("send", make_file(a.files / "note", 20_000), "nas:"), ("route", "nas"),
                ("doctor", "nas"), ("ls", "nas:"), ("ticket", "nas")]
    return [a.start(*command) for command in commands]


def test_every_command_works_at_a_long_round_trip(far):
    a, b = far
    a.pair(b)
    for running in use_every_command(a):
        running.wait()
    assert_same(a.files / "note", b.inbox / "note")


def test_pairing_works_at_a_long_round_trip(far):
    a, b = far
    a.run("join", input=b.run("invite").out)
    assert b.run("peers", "--names").out == "desk\n"


@pytest.mark.parametrize("fate", ["welcomed", "refused", "interrupted"])
def test_on_a_far_wire_streams_connect_ahead_of_the_welcome(lab, fate):
    desk, nas = lab.host("desk"), lab.host("nas")
    lab.long_wire(desk, nas, 20, ipv6=False)
    a, b = lab.node(desk), lab.node(nas)
    a.pair(b)
    start(a, b)
    a.wait_route(b, "ethernet")
    film, mine = make_file(a.files / "film", 16 * MiB), f"pid={a.pid('transfer')},"

    def streams():
        return desk.run("ss", "-Htp", "state", "established").stdout.count(mine)

    make_tree(b.inbox, {"occupied": "by a file"})
    transfer = b.pid("transfer")
    stop_processes(transfer)
    job = a.start("send", film, "nas:occupied/" if fate == "refused" else "nas:", "--streams", 5)
    wait_for(lambda: streams() >= 5, "five connections")
    if fate == "interrupted":
        job.signal(signal.SIGINT)
    os.kill(transfer, signal.SIGCONT)
    if fate == "welcomed":
        assert "5 streams" in job.wait().out
        assert_same(film, b.inbox / "film")
    else:
        assert ("occupied" if fate == "refused" else "interrupted") in job.wait(1).err
    wait_for(lambda: not streams(), "them to close")


def test_every_command_waits_for_a_tailnet_to_wake(make_pair):
    pair = make_pair("tailnet", up=False)
    pair.tailnet.cut()
    start(pair.a, pair.b)
    waiting = use_every_command(pair.a)
    time.sleep(5)
    for running in waiting[:2]:
        wait_for(lambda: "nas" in running.so_far().err, "the command to say that it waits")
    pair.tailnet.mend()
    for running in waiting:
        running.wait()
    assert_same(pair.a.files / "note", pair.b.inbox / "note")


def test_every_command_waits_for_a_link_to_come_up(pair):
    invitation = pair.a.files / "invitation"
    invitation.write_text(pair.b.run("invite").out)
    pair.wire.unplug()
    with invitation.open() as line:
        waiting = [*use_every_command(pair.a), pair.a.start("join", stdin=line)]
    time.sleep(2)
    pair.wire.plug()
    # doctor rightly reports that no link was up when it began.
    assert "nas: ethernet on eth0 answers" in waiting.pop(2).wait(None).out
    for running in waiting:
        running.wait()


def test_a_refusal_is_not_waited_out(pair):
    pair.b.down()
    assert "trying" not in pair.a.run("route", "nas", code=3).err
    pair.wire.cut()
    assert ask(pair.a, fresh=True)["may_answer"]
