"""A name that a share or policy lists goes only to a peer that this node's owner gave it to."""

import pytest

from routing import start


@pytest.fixture
def strangers(lab):
    """Running nodes that are not paired. Each has a share for the other's name."""
    one, other = lab.host("laptop"), lab.host("nas")
    lab.wire(one, other)
    laptop, nas = lab.node(one), lab.node(other)
    nas.configure(f"[share work]\npath = {nas.files}\npeers = Laptop, laptop-2")
    start(laptop, nas)
    return laptop, nas


def names(node):
    return node.run("peers", "--names").out.split()


def join(joiner, inviter, *invite_options, code=0):
    return joiner.run("join", input=inviter.run("invite", *invite_options).out, code=code)


def can_list(node, place):
    return node.run("ls", place, code=None).code == 0


def test_only_the_inviter_can_give_a_listed_name(strangers):
    laptop, nas = strangers
    join(laptop, nas)
    assert names(nas) == ["laptop-3"] and not can_list(laptop, "nas:work")
    join(laptop, nas)
    assert names(nas) == ["laptop-3"]

    join(laptop, nas, "--name", "laptop")
    assert names(nas) == ["laptop"] and can_list(laptop, "nas:work")

    nas.run("peer", "remove", "laptop")
    join(laptop, nas)
    assert not can_list(laptop, "nas:work")
    assert "cannot be a name" in nas.run("invite", "--name", "", code=2).err


@pytest.mark.parametrize("lines", ["exit = LAPTOP", "via = laptop\nexit = far"])
def test_a_policy_counts_even_before_a_reload(strangers, lines):
    laptop, nas = strangers
    nas.config.write_text(f"[policy p]\nto = 192.0.2.0/24\n{lines}\n")
    join(laptop, nas)
    assert names(nas) == ["laptop-2"]


def test_an_inviter_cannot_choose_a_listed_name_either(strangers):
    laptop, nas = strangers
    invitation = laptop.run("invite").out
    assert "--name laptop" in nas.run("join", input=invitation, code=2).err
    assert names(nas) == names(laptop) == []
    nas.run("join", "--name", "guest", input=invitation)
    assert names(nas) == ["guest"] and not can_list(laptop, "nas:work")


def test_a_card_gets_a_listed_name_unless_that_was_another_key_s(lab, strangers):
    laptop, nas = strangers
    for _ in range(2):
        assert "[share work]" in nas.run("peer", "add", laptop.card()).err
        nas.run("peer", "remove", "laptop")
    successor = lab.node(laptop.host, "LAPTOP").card()
    assert "--name LAPTOP" in nas.run("peer", "add", successor, code=2).err
    assert names(nas) == []
    nas.run("peer", "add", "--name", "laptop", successor)
    nas.run("peer", "add", successor)
    assert names(nas) == ["laptop"]


def test_peers_none_admits_nobody_whatever_its_name(strangers):
    laptop, nas = strangers
    nas.configure("[share work]\npeers = None")
    join(laptop, nas, "--name", "none")
    assert not can_list(laptop, "nas:work") and "work" not in laptop.run("ls", "nas:").out
    nas.configure("peers = none, laptop")
    assert "stands alone" in nas.run("reload", code=2).err
