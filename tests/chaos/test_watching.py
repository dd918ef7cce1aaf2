"""A watched mirror loses nothing: under random changes, and with too many folders to watch."""

import contextlib
import random
import shutil
import time
from pathlib import Path

import pytest

from netlab import Lab, LabError, wait_for
from netlab.machine import build_library
from scheduling import runs, schedule
from trees import KiB, make_file, make_tree, snapshot


@pytest.fixture
def nodes():
    with Lab() as lab:
        hosts = lab.host("desk"), lab.host("nas")
        lab.wire(*hosts, "ethernet")
        a, b = (lab.node(host) for host in hosts)
        a.pair(b)
        yield a, b.up()
        assert not lab.stop_nodes()


def watch(node, source, more="mirror = yes"):
    node.configure(f"[job w]\nfrom = {source}\nto = nas:\nwatch = yes\n{more}")
    node.up()


def await_equal(node, source, copy):
    def contents(root):
        return {name: entry[-1] for name, entry in snapshot(root).items()}

    def equal():
        try:
            return schedule(node, "w")["state"] == "idle" and contents(source) == contents(copy)
        except FileNotFoundError:
            return False
    with contextlib.suppress(LabError):
        wait_for(equal, "the copy to be equal", timeout=40, every=0.2)
        return
    differing = sorted({name for name, _ in contents(source).items() ^ contents(copy).items()})
    pytest.fail(f"these differ: {differing}\n{node.run('jobs', '--all').out}")


def change(source, dice, name):
    entries = sorted(path for path in source.rglob("*") if "anchor" not in path.name)
    folder = dice.choice([source, *filter(Path.is_dir, entries)])
    victim, kind = dice.choice(entries or [None]), dice.randrange(8)
    if kind < 3 or not victim:
        make_tree(folder, {"/".join([name] * dice.randint(1, 3)): name})
    elif kind < 5 and victim not in (folder, *folder.parents):
        victim.rename(folder / name)
    elif kind == 5 and victim.is_file():
        victim.write_text(name * dice.randint(2, 99))
    elif kind > 5:
        was_folder = victim.is_dir()
        shutil.rmtree(victim) if was_folder else victim.unlink()
        if kind == 7:
            make_tree(victim.parent, {victim.name + ("" if was_folder else "/inner"): name})


def test_random_changes_all_arrive(nodes):
    a, b = nodes
    dice, source = random.Random(1), make_tree(a.files / "work", {"anchor": "stays"})
    watch(a, source)
    for turn in range(8):
        for step in range(40):
            change(source, dice, f"n{turn}.{step}")
            time.sleep(dice.choice([0, 0, 0, 0.2]))
        if turn == 4:
            a.kill("transfer")
            wait_for(lambda: a.run("status", code=None).code == 0, "transfer to be back")
        await_equal(a, source, b.inbox / "work")


def test_folders_that_cannot_be_watched_are_walked(nodes, tmp_path):
    a, b = nodes
    a.env["LD_PRELOAD"] = str(build_library(Path(__file__).with_name("watch_shim.c"), tmp_path))
    source = make_tree(a.files / "work", {"beyond/one": "1"})
    watch(a, source)
    await_equal(a, source, b.inbox / "work")
    assert "max_user_watches" in a.run("status").out
    make_tree(source, {"beyond/two": "2"})
    await_equal(a, source, b.inbox / "work")


def test_a_source_that_holds_the_node_itself_comes_to_rest(nodes):
    a, _ = nodes
    watch(a, a.home.parent, "exclude = outputs\nexclude = *.calls\nexclude = *.events")
    wait_for(lambda: runs(a, "w"), "the first run", timeout=30, every=0.2)
    time.sleep(4)
    assert len(runs(a, "w")) == 1


def test_a_source_that_is_emptied_does_not_empty_its_mirror(nodes):
    a, b = nodes
    source = make_tree(a.files / "work", {f"{n % 3}/{n}": str(n) for n in range(150)})
    copy = b.inbox / "work"
    make_tree(source, {"stays": "1"})
    watch(a, source)
    await_equal(a, source, copy)
    for folder in "012":
        (source / folder).rename(a.files / folder)
    wait_for(lambda: schedule(a, "w")["record"]["failures"], "the refusal", timeout=30, every=0.2)
    assert len(list(copy.glob("*/*"))) == 150 and "force" in a.run("status").out


def test_a_folder_that_moves_under_a_run_is_no_failure_and_leaves_nothing_behind(nodes):
    a, b = nodes
    source, copy = make_tree(a.files / "work", {"old": "1", "stays": "2"}), b.inbox / "work"
    watch(a, source, "mirror = yes\nlimit = 1M\nstreams = 1\ncompress = no")
    await_equal(a, source, copy)
    for number in range(12):
        make_file(a.files / f"takes/{number}/take", 300 * KiB, number)
    (source / "old").unlink()
    (a.files / "takes").rename(source / "takes")
    wait_for((copy / "takes").exists, "the run to begin", every=0.01)
    (source / "takes").rename(a.files / "takes")
    await_equal(a, source, copy)
    assert any(run["fault"] for run in runs(a, "w"))
    assert not schedule(a, "w")["record"]["last_failure"]
