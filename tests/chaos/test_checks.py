"""The chaos rounds and the soak object when a node is made to go wrong."""

import os
from dataclasses import replace

import pytest

from checks import check_complete, check_named, named
from netlab.machine import build_library
from plan import Fault, File, Plan, draw_plan
from rig import SHIM, Rig
from round import Round
from soak import leaks, soak
from trees import KiB, make_tree

PLAN = Plan(1, "send", (), (File("f0", 600 * KiB, "plain", ""),), 0.1, ((),))


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    return str(build_library(SHIM, tmp_path_factory.mktemp("shim")))


@pytest.fixture
def rig(shim):
    with Rig(lambda _: {"LD_PRELOAD": shim}) as made:
        yield made


def test_a_seed_gives_one_plan():
    assert draw_plan(7) == draw_plan(7) != draw_plan(8)


@pytest.mark.parametrize("spoil, objection", [
    (lambda path: path.write_text("ne"), "wrong under its final name"),
    (lambda path: path.chmod(0o700), "wrong under its final name"),
    (lambda path: os.utime(path, (1, 1)), "wrong under its final name"),
    (lambda path: path.with_name("stray").touch(), "stray is wrong"),
    (os.unlink, "is gone"),
])
def test_a_spoilt_destination_is_found(tmp_path, spoil, objection):
    before = named(make_tree(tmp_path, {"d/x": "old"}))
    source = named(make_tree(tmp_path, {"d/x": "new"}))
    check_named(named(tmp_path), source, before)
    spoil(tmp_path / "d/x")
    with pytest.raises(AssertionError, match=objection):
        check_named(named(tmp_path), source, before)
    with pytest.raises(AssertionError, match="did not arrive"):
        check_complete(before, source)


def test_a_round_finds_a_write_that_went_wrong_unnoticed(rig):
    rig.switch("destination", "ROT").touch()
    with pytest.raises(AssertionError, match="f0 is wrong under its final name"):
        Round(rig, PLAN).play()


def test_a_round_finds_a_service_that_died_unasked(rig):
    kill = Fault("kill router", "source", 0, 0, 0)
    Round(rig, replace(PLAN, runs=((kill,),))).play()
    rig.source.kill("router")
    with pytest.raises(AssertionError, match="router of the source ended by itself"):
        Round(rig, replace(PLAN, seed=2)).play()


def test_a_soak_finds_a_leak(shim):
    _, before, _, after = soak(20, shim, settle_s=0, SHIM_LEAK="1")
    found = "\n".join(leaks(before, after))
    for what in ("descriptors", "heap"):
        assert f"transfer of the destination: {what}" in found
