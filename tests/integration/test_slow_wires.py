"""Wires that answer late, or not yet."""

import time

import pytest

from netlab import wait_for
from routing import ask, start
from trees import assert_same, make_file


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
