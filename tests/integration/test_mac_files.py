"""What a Mac keeps about a file arrives, and survives a stay on Linux. "desk" acts as the Mac."""

import os
import random
import shutil
import time
from contextlib import closing
from pathlib import Path

import pytest

import volumes
from mac import (CREATED, DATALESS, DENY, FINDER, FORK, LOCKED, QUARANTINE, TAGS, Mac,
                 read_apple_double)
from rawpeer import Frame, RawPeer, RawSource, Verdict, digest, entry, pack
from sending import errors
from trees import KiB, MiB, assert_same, make_file, make_tree, snapshot, temporaries

SMALL = {FINDER: b"TEXTttxt".ljust(32, b"\1"), TAGS: b"bplist00Red\n6",
         QUARANTINE: b"0083;5f000000;Safari;", CREATED: b"1234567890123456789"}


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


@pytest.fixture
def home(make_pair):
    """nas has the writable share `pool`."""
    pair = make_pair("thunderbolt", up=False)
    pair.mac, pair.pool = Mac(pair.a), pair.b.files / "pool"
    pair.pool.mkdir()
    pair.b.configure(f"[share pool]\npath = {pair.pool}\nwritable = true")
    pair.up()
    pair.send = lambda *args, **options: pair.a.json("send", *args, "nas:pool", **options)
    return pair


def fetch(home, name):
    back = home.a.files / "back"
    shutil.rmtree(back, ignore_errors=True)
    home.a.json("get", f"nas:pool/{name}", back)
    return back / Path(name).name


def sidecars(root):
    return {str(path.relative_to(root)) for path in root.rglob("._*")}


def causes(summary):
    return {error["path"]: error["cause"] for error in summary["errors"]}


def make_project(home):
    tree = make_tree(home.a.files / "t", {"plain": "p", "tagged": "t", "font": "", "wide": "w",
                                          "in/icon/x": "x", "._lone": "no sidecar"})
    make_file(tree / "film", 2 * MiB)
    os.link(tree / "font", tree / "in/font")
    for name, more in {"tagged": {}, "font": {FORK: noise(5 * MiB)}, "in": {},
                       "film": {FORK: noise(300)}, "wide": {"big": noise(100 * KiB)},
                       "in/icon": {"big": noise(200 * KiB)}}.items():
        home.mac.set(tree / name, {**SMALL, **more})
    (tree / "wide").chmod(0o444)
    return tree


def test_a_round_trip_through_linux_loses_nothing(home):
    tree, copy = make_project(home), home.pool / "t"
    assert "warning" not in home.a.run("send", tree, "nas:pool", "--receipt", "r.xxh").text
    assert len((home.a.files / "r.xxh").read_text().splitlines()) == 8
    assert sidecars(copy) == {"._font", "in/._font", "._film", "._wide", "in/._icon", "._lone"}
    assert {name: each for name, each in snapshot(copy).items()
            if name in snapshot(tree)} == snapshot(tree)
    assert os.getxattr(copy / "tagged", f"user.{QUARANTINE}") == SMALL[QUARANTINE]
    kept = read_apple_double(copy / "._font")
    assert (kept[FORK], kept[FINDER], kept[TAGS]) == (noise(5 * MiB), SMALL[FINDER], SMALL[TAGS])

    back = fetch(home, "t")
    assert_same(tree, back)
    assert home.mac.tree(back) == home.mac.tree(tree)
    assert (back / "font").samefile(back / "in/font")
    assert home.mac.get(fetch(home, "t/font")) == home.mac.get(tree / "font")


def test_a_mirror_moves_and_removes_a_sidecar_with_its_file(home):
    tree, copy = make_project(home), home.pool / "t"
    (tree / "in/font").unlink()
    home.send("--mirror", tree)
    assert home.send("--mirror", tree)["wire_bytes"] < 2 * KiB
    (tree / "film").rename(tree / "in/film")
    (tree / "wide").unlink()
    shutil.rmtree(tree / "in/icon")
    home.mac.set(tree / "tagged", {**SMALL, TAGS: b"bplist00Blue\n4"})
    summary = home.send("--mirror", tree)
    assert (summary["moved"], summary["removed"]) == (1, 2)
    assert sidecars(copy) == {"._font", "in/._film", "._lone"}
    assert home.mac.tree(fetch(home, "t")) == home.mac.tree(tree)


def test_either_end_may_have_the_command(home):
    tree = make_project(home)
    home.a.configure(f"[share work]\npath = {home.a.files}")
    home.a.reload()
    home.b.json("get", "desk:work/t", home.b.files)
    home.b.json("send", "t", "desk:")
    assert_same(tree, home.a.inbox / "t")
    assert home.mac.tree(home.a.inbox / "t") == home.mac.tree(tree)


def test_between_macs_there_are_no_sidecars(make_pair):
    pair = make_pair("thunderbolt", up=False)
    pair.mac, other = Mac(pair.a), Mac(pair.b)
    pair.up()
    tree = make_project(pair)
    pair.a.json("send", tree, "nas:")
    assert_same(tree, pair.b.inbox / "t")
    assert other.tree(pair.b.inbox / "t") == pair.mac.tree(tree)


def test_a_second_run_changes_nothing(home):
    tree = make_project(home)
    home.send(tree)
    inodes = {path: path.stat().st_ino for path in home.pool.rglob("*")}
    for options in [], ["--overwrite"], ["--overwrite", "--checksum"]:
        assert home.send(tree, *options)["skipped"] == 8
        assert {path: path.stat().st_ino for path in home.pool.rglob("*")} == inodes
    back = fetch(home, "t")
    assert home.a.json("get", "nas:pool/t", back.parent, "--overwrite")["skipped"] == 8


def test_overwrite_replaces_a_fork_and_the_trash_gives_it_back(home):
    file = make_file(home.a.files / "f", KiB)
    versions = [{}, {FORK: noise(MiB)}, {FORK: noise(KiB, 1)}, {FORK: None}]
    for change in versions:
        before = home.mac.get(file)
        home.mac.set(file, change)
        home.send(file, "--overwrite")
        assert home.mac.get(fetch(home, "f")) == home.mac.get(file)
        if change:
            home.b.run("trash", "restore", "pool/f")
            assert home.mac.get(fetch(home, "f")) == before
            home.send(file, "--overwrite")


def test_a_sidecar_follows_its_files_mode_and_outlives_a_new_link(home):
    tree = make_project(home)
    home.send(tree)
    (tree / "film").chmod(0o600)
    home.send(tree, "--overwrite")
    assert (home.pool / "t/._film").stat().st_mode & 0o777 == 0o600
    for name in "az":
        os.link(home.pool / "t/film", home.pool / "t" / name)
    back = fetch(home, "t")
    assert home.mac.get(back / "film") == home.mac.get(tree / "film")
    assert (back / "a").samefile(back / "z") and not (back / "a").samefile(back / "film")


def test_a_mac_replaces_a_longer_fork_and_updates_tags_in_place(home):
    file, other = make_file(home.a.files / "f", KiB), make_file(home.a.files / "g", KiB)
    home.mac.set(file, {FORK: noise(KiB)})
    home.mac.set(other, SMALL)
    home.send(file, other)
    before = home.mac.get(file), home.mac.get(other), other.stat().st_ino
    home.mac.set(file, {FORK: noise(MiB, 1)})
    home.mac.set(other, {TAGS: b"Blue", "more": b"1"})
    for name in "fg":
        home.a.json("get", f"nas:pool/{name}", ".", "--overwrite")
    assert (home.mac.get(file), home.mac.get(other), other.stat().st_ino) == before


def test_what_is_in_a_sidecars_place_is_not_lost(home):
    tree = make_tree(home.a.files / "t", {"a": "a", "b": "b", "n" * 255: "n", "c": "c"})
    for file in tree.iterdir():
        home.mac.set(file, {FORK: b"fork"})
    make_tree(home.pool / "t", {"._a": "someone's notes"})
    refused = {"t/a": "wrong_type", "t/" + "n" * 255: "bad_name"}
    assert causes(home.send(tree, "--overwrite", code=1)) == refused
    assert (home.pool / "t/._a").read_text() == "someone's notes"

    for name in "bc":
        (home.pool / "t" / name).unlink()
    home.mac.set(tree / "b", {FORK: b"another"})
    assert causes(home.send(tree, code=1)) == {**refused, "t/b": "differs"}
    assert sorted(os.listdir(home.pool / "t")) == ["._a", "._b", "._c", "c"]
    make_tree(tree, {"._c": "notes"})
    assert causes(home.send(tree, "--overwrite", code=1)) == {**refused, "t/._c": "name_collision"}
    assert not temporaries(home.pool)


def test_a_sidecar_is_left_out_with_its_file_and_only_so(home):
    tree = make_project(home)
    home.send(tree)
    home.a.json("get", "nas:pool/t", "back", "--exclude", "film", "--exclude", "._*")
    back = home.a.files / "back/t"
    assert not sidecars(back) and not (back / "film").exists()
    assert home.mac.get(back / "font") == home.mac.get(tree / "font")


def test_between_linux_nodes_a_sidecar_is_a_file_like_any_other(home):
    tree = make_project(home)
    home.send(tree)
    home.a.down()
    home.a.programs = home.b.programs
    home.a.up().wait_route(home.b, "thunderbolt")
    assert_same(home.pool / "t", fetch(home, "t"))


def test_forks_obey_the_rate_limit_and_have_a_size_limit(home):
    tree = make_tree(home.a.files / "t", {"fits": "", "over": ""})
    home.mac.set(tree / "fits", {FORK: noise(MiB)})
    home.mac.set(tree / "over", {FORK: bytes(64 * MiB)})
    started = time.monotonic()
    assert causes(home.send(tree, "--limit", "1M", code=1)) == {"t/over": "limit"}
    assert time.monotonic() - started > 0.8
    assert sorted(os.listdir(home.pool / "t")) == ["._fits", "fits"]


def test_the_systems_own_attributes_stay_and_an_acl_narrows_the_mode(home):
    tree = make_tree(home.a.files / "t", {"kept": "", "secret": ""})
    for name, denied in {"kept": b"16", "secret": b"2"}.items():
        (tree / name).chmod(0o644)
        home.mac.set(tree / name, {DENY: denied, "com.apple.provenance": b"1"})
    home.send(tree)
    assert os.listxattr(home.pool / "t/kept") == ["user.fourwire.created"]
    assert [(home.pool / "t" / name).stat().st_mode & 0o777
            for name in ("kept", "secret")] == [0o644, 0o600]


def test_what_is_only_in_icloud_or_locked_fails_with_its_cause(home):
    tree = make_tree(home.a.files / "t", {"here": "1", "cloud": "2", "away/x": "3", "lock": "4"})
    home.send(tree)
    for name, flag in {"cloud": DATALESS, "away": DATALESS, "lock": LOCKED}.items():
        (tree / name).chmod(0o755 | flag)
    summary = home.a.json("send", tree, "nas:", code=1)
    assert causes(summary) == {"t/cloud": "not_downloaded", "t/away": "not_downloaded"}
    assert "Download Now" in errors(summary)["t/cloud"]
    assert sorted(os.listdir(home.b.inbox / "t")) == ["here", "lock"]

    home.a.json("get", "nas:pool/t", ".")
    make_tree(home.pool / "t", {"cloud": "5", "lock": "6"})
    assert causes(home.a.json("get", "nas:pool/t", ".", code=1))["t/cloud"] == "not_downloaded"
    assert causes(home.a.json("get", "nas:pool/t", ".", "--overwrite", code=1)) == {
        "t/cloud": "not_downloaded", "t/lock": "permission"}
    assert [(tree / name).read_text() for name in ("cloud", "lock")] == ["2", "4"]


def test_a_peer_from_before_macs_is_refused_by_name(home):
    with closing(RawSource(home.b)) as old:
        job = home.a.start("send", make_file(home.a.files / "f", KiB), "nas:", "--json")
        while old.accept(job):
            continue
        result = job.wait(code=1)
    assert result.json["cause"] == "peer_too_old" and "mac-files" in result.text


def test_a_volume_with_no_attributes_keeps_them_all_in_sidecars(make_pair):
    pair = make_pair("thunderbolt", up=False)
    mac, card = Mac(pair.a), volumes.exfat(pair.b.host, pair.b.files / "card")
    pair.b.configure(f"[share pool]\npath = {pair.b.files}/card\nwritable = true")
    pair.up()
    tree = make_tree(pair.a.files / "t", {"d/f": "f", "twin": "1", "TWIN": "2"})
    for seed, path in enumerate(tree.rglob("*")):
        mac.set(path, {**SMALL, TAGS: noise(9, seed)})
    [(lost, cause)] = causes(pair.a.json("send", tree, "nas:pool", "--overwrite", code=1)).items()
    assert cause == "name_collision"
    (pair.a.files / lost).unlink()
    assert len(sidecars(card)) == 4
    back = mac.tree(fetch(pair, "t"))
    assert {**back, Path("."): None} == {**mac.tree(tree), Path("."): None}


def test_a_missing_stricter_share_is_not_made_under_another_unicode_spelling(make_pair):
    pair = make_pair("ethernet", up=False)
    card = volumes.exfat(pair.b.host, pair.b.files / "card")
    pair.b.configure(f"[share pool]\npath = {pair.b.files}/card\nwritable = true\n"
                     f"[share boss]\npath = {pair.b.files}/card/caf\u00e9s\npeers = boss")
    pair.up()
    for name in "CAF\u00c9S", "cafe\u0301s", "caf\u00e9\u017f":
        summary = pair.a.json("send", "-", "--name", "f", f"nas:pool/{name}", input="x", code=1)
        assert summary["cause"] == "permission"
    assert not os.listdir(card)


def test_attributes_that_come_ahead_are_checked(pair):
    stream, attributes = RawPeer(pair.b).join(), b"user.a\0\3red"

    def send(*pieces):
        for offset, data, hashed in pieces:
            stream.put(Frame.ATTRIBUTES, pack(offset, len(attributes), digest(hashed)), data)
        return stream.ask(Frame.WHOLE, pack(1, entry("f") + pack(True, True), False, digest(b"")))

    first, second = (0, attributes[:4], attributes[:4]), (4, attributes[4:], attributes[4:])
    damaged = 4, attributes[4:], b"?"
    for pieces in [], [first], [second], [first, damaged], [first, second, second]:
        assert send(*pieces).verdict == Verdict.CORRUPT
    assert not (pair.b.inbox / "f").exists()
    assert send(first, second).verdict == Verdict.DONE
    assert os.getxattr(pair.b.inbox / "f", "user.a") == b"red"


def test_on_a_mac_a_files_own_fork_counts_before_one_left_beside_it(home):
    file = make_file(home.a.files / "f", KiB)
    home.mac.set(file, {FORK: b"old", **SMALL})
    home.send(file)
    tree = make_tree(home.a.files / "t", {"f": "f"})
    shutil.copy(home.pool / "._f", tree)
    home.mac.set(tree / "f", {FORK: b"new"})
    assert "differ in an attribute" in home.a.run("send", tree, "nas:pool").text
    assert home.mac.get(fetch(home, "t/f")) == {FORK: b"new", **SMALL}


def test_an_inbox_compares_and_copies_only_the_forks_that_the_peer_sent(home):
    file = make_file(home.a.files / "f", KiB)
    home.mac.set(file, {FORK: b"secret"})
    home.send(file)
    # Either name may be the one that is sent first.
    for kept, gone in "ab", "ba":
        tree, copy = make_tree(home.a.files / kept, {"a": "a"}), home.b.inbox / kept
        os.link(tree / "a", tree / "b")
        home.mac.set(tree / "a", {FORK: b"mine"})
        home.a.json("send", tree, "nas:")
        assert (copy / "a").samefile(copy / "b")
        assert home.a.json("send", tree, "nas:", "--overwrite")["skipped"] == 2
        for name in gone, f"._{gone}", f"._{kept}":
            (copy / name).unlink()
        shutil.copy(home.pool / "._f", copy / f"._{kept}")
        home.a.json("send", tree, "nas:")
        assert read_apple_double(copy / f"._{gone}")[FORK] == b"mine"

    for name in "f", "._f":
        shutil.copy2(home.pool / name, home.b.inbox)
    assert home.a.json("send", file, "nas:", "--overwrite", "--dry-run")["skipped"] == 0
