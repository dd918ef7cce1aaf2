"""The chaos rounds and the soak object when a node is made to go wrong."""

import os
import shutil
from dataclasses import replace

import pytest

import faults
from checks import check_complete, check_named, check_verdict, named
from netlab.machine import build_library
from plan import ACTIONS, Fault, File, Plan, draw_plan
from powercut import Unsafe
from recorded import RecordedRound
from rig import SHIM, Rig, build_preloads
from round import Round
from soak import leaks, soak
from trees import KiB, make_tree

PLAN = Plan(1, "send", (), (File("f0", 600 * KiB, "plain", ""),), ((),))
MIRROR = replace(PLAN, mode="mirror", files=(*PLAN.files, File("old", KiB, "plain", "extra")))


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    return str(build_library(SHIM, tmp_path_factory.mktemp("shim")))


@pytest.fixture(scope="module")
def preloads(tmp_path_factory):
    return build_preloads(tmp_path_factory.mktemp("preloads"))


@pytest.fixture
def rig(preloads):
    with Rig(lambda _: {"LD_PRELOAD": preloads}) as made:
        yield made


@pytest.fixture
def sabotage(monkeypatch):
    """Gives a plan one fault, which does `harm` at the job's first change and never mends it."""
    def add(plan, harm):
        def act(rig, _):
            harm(rig)
            yield
        monkeypatch.setitem(faults.FAULTS, "sabotage", faults.Kind(act, "", "", 0))
        return replace(plan, runs=((Fault("sabotage", "", 0, 0, 0),),))
    return add


def test_a_seed_gives_one_plan():
    assert draw_plan(7) == draw_plan(7) != draw_plan(8)


def test_the_seeds_reach_every_kind_of_round_and_fault():
    plans = [draw_plan(seed) for seed in range(2000)]
    assert {plan.action for plan in plans} == set(ACTIONS)
    drawn = {fault.name for plan in plans for run in plan.runs for fault in run}
    assert drawn == set(faults.FAULTS)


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


def test_a_round_finds_a_lost_version(rig, sabotage):
    plan = sabotage(MIRROR, lambda rig: (rig.disk / "pool/seed-1/old").unlink())
    with pytest.raises(AssertionError, match=r"versions are lost.*'old'"):
        Round(rig, plan).play()


def test_a_round_finds_a_version_that_left_the_trash(rig):
    played = Round(rig, MIRROR)
    played.play()
    [trash] = rig.disk.glob("pool/.fourwire-trash-*")
    shutil.rmtree(trash)
    with pytest.raises(AssertionError, match=r"versions are lost.*'old'"):
        played.look()


@pytest.mark.parametrize("manner", ["attached", "stored", "watched"])
def test_a_round_finds_a_hang(rig, sabotage, manner):
    plan = sabotage(replace(MIRROR, manner=manner),
                    lambda rig: rig.switch("destination", "STALL").touch())
    with pytest.raises(AssertionError, match="the job hangs"):
        Round(rig, plan, patience_s=3).play()


def test_a_round_finds_syncs_that_do_nothing(preloads):
    with Rig(lambda _: {"LD_PRELOAD": preloads, "SHIM_NO_SYNC": "1"}) as rig:
        with pytest.raises(AssertionError, match="a power cut now would damage.*f0"):
            Round(rig, PLAN).play()
        with pytest.raises(Unsafe, match="ahead of its data"):
            RecordedRound(rig, replace(PLAN, seed=2, runs=())).play()


def test_a_mirror_of_many_changes_keeps_each_file_through_any_power_cut(rig):
    """So many share their syncs."""
    many = [File(f"{old}{n % 3}/d/{old}{n}", 20 + n, "plain", old)
            for old in ("extra", "moved") for n in range(24)]
    counts = RecordedRound(rig, replace(MIRROR, files=(*PLAN.files, *many), runs=(),
                                        options=("--compress", "no"))).play()
    assert counts["seen", "moved"] and counts["seen", "removed"]


def test_a_round_finds_a_card_that_may_not_be_erased(rig):
    played = Round(rig, replace(PLAN, action="offload"))
    outcome = played.job.outcome

    def lose_a_copy():
        (rig.volumes["source"] / "seed-1/f0").unlink()
        return outcome()
    played.job.outcome = lose_a_copy
    with pytest.raises(AssertionError, match="may be erased, but a copy lacks"):
        played.play()


@pytest.mark.parametrize("verdict, code, listed, objection", [
    ("the card may be erased", 1, {"x"}, "exit code 1"),
    ("Do not erase the card", 0, {"x"}, "exit code 0"),
    ("the card may be erased", 0, set(), "a history lacks"),
])
def test_a_wrong_verdict_is_found(verdict, code, listed, objection):
    card = {"x": (1, "digest")}
    check_verdict("the card may be erased", 0, card, [card], [{"x"}])
    with pytest.raises(AssertionError, match=objection):
        check_verdict(verdict, code, card, [card], [listed])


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
