"""A changed file costs about what changed in it, wherever the rest has moved."""

import os
import random
import shutil
import signal
import sqlite3
import struct
import time
from contextlib import closing

import pytest

from netlab.xfs import mount_xfs
from rawpeer import Frame, RawPeer, Verdict, digest, pack
from sending import carried, send, start_send
from trees import KiB, MiB, assert_same, make_file

SIZE = 16 * MiB
SETTLED_S = 0.1  # only a file in whose times a new write would show is cloned
FIND, COARSE, FINE, PATCH = range(3, 7)


def scatter(data, dice, count=30):
    for _ in range(count):
        at = dice.randrange(len(data) - 4 * KiB)
        data[at:at + 4 * KiB] = dice.randbytes(4 * KiB)


def insert(data, dice):
    for _ in range(10):
        at = dice.randrange(len(data))
        data[at:at + dice.randrange(50)] = dice.randbytes(dice.randrange(100))


def shuffle(data, dice):
    parts = [data[at:at + 1_000_003] for at in range(0, len(data), 1_000_003)]
    dice.shuffle(parts)
    data[:] = b"".join(parts)


def prepend(data, dice):
    data[:0] = dice.randbytes(700 * KiB + 1)


def cut(data, dice):
    del data[:3 * MiB + dice.randrange(KiB)]
    del data[-MiB - 1:]


def change(path, how, seed=1):
    data = bytearray(path.read_bytes())
    how(data, random.Random(seed))
    path.write_bytes(data)


def test_what_has_not_moved_is_cloned_and_the_old_version_stays_whole(make_pair):
    pair = make_pair("ethernet", up=False)
    inbox = mount_xfs(pair.b.host, pair.b.inbox, 320 * MiB)
    pair.up()
    source = make_file(pair.a.files / "image", 0)
    source.write_bytes(random.Random(0).randbytes(SIZE + 100))
    send(pair.a, source)
    versions = set()
    for how, cloned in (lambda data, dice: scatter(data, dice, 3), True), (insert, False):
        versions.add(source.read_bytes())
        change(source, how)
        time.sleep(SETTLED_S)
        free = shutil.disk_usage(inbox).free
        send(pair.a, source, "--overwrite")
        assert_same(source, inbox / "image")
        assert (free - shutil.disk_usage(inbox).free < SIZE / 4) == cloned
    assert versions == {path.read_bytes() for path in inbox.glob(".fourwire-trash-*/*/image")}


def test_each_kind_of_change_costs_little_in_both_directions(make_pair):
    pair = make_pair("ethernet", up=False)
    source = make_file(pair.a.files / "pool/image", 0)
    source.write_bytes(random.Random(0).randbytes(SIZE))  # no part of it repeats
    pair.a.configure(f"[share pool]\npath = {source.parent}")
    pair.up()
    pair.b.wait_route(pair.a, "ethernet")
    copies = {pair.b.inbox / "image": lambda: send(pair.a, source, "--overwrite"),
              pair.b.files / "image": lambda: pair.b.json("get", "desk:pool/image", pair.b.files,
                                                          "--overwrite")}
    for run in copies.values():
        assert run()["saved_by_deltas"] == 0
    for how, most in ((scatter, 210 * KiB), (insert, 40 * KiB), (shuffle, 110 * KiB),
                      (prepend, 740 * KiB), (cut, 20 * KiB)):
        change(source, how, seed=how.__name__)
        for copy, run in copies.items():
            summary = run()
            assert_same(source, copy)
            assert summary["wire_bytes"] < most, how.__name__
            assert 0 <= summary["bytes"] - summary["saved_by_deltas"] < summary["wire_bytes"]


def test_on_thunderbolt_a_changed_chunk_is_sent_and_moved_ones_are_found(make_pair):
    pair = make_pair("thunderbolt")
    source = make_file(pair.a.files / "image", 0)
    source.write_bytes(random.Random(0).randbytes(SIZE))
    send(pair.a, source)
    for limit, least, most in ([], MiB, 4 * MiB), (["--limit", "100M"], 0, 40 * KiB):
        change(source, insert, seed=least)
        assert least < send(pair.a, source, "--overwrite", *limit)["wire_bytes"] < most
        assert_same(source, pair.b.inbox / "image")


def test_databases_small_files_holes_and_new_contents(pair):
    tree, dice = pair.a.files / "t", random.Random(2)
    for number in range(20):
        make_file(tree / f"small{number}", 32 * KiB + 11_000 * number, number)
    with (tree / "sparse").open("wb") as sparse:
        for at in 0, 40 * MiB:
            sparse.seek(at)
            sparse.write(dice.randbytes(MiB) + bytes(300 * KiB) + dice.randbytes(99))
    with closing(sqlite3.connect(tree / "rows.db")) as db, db:
        db.execute("create table t (id integer primary key, value blob)")
        db.executemany("insert into t values (?, ?)", enumerate(map(dice.randbytes, [100] * 40000)))
    send(pair.a, tree)
    for path in tree.glob("small*"):
        change(path, lambda data, dice: data.insert(dice.randrange(len(data)), 7))
    with (tree / "sparse").open("r+b") as sparse:
        os.pwrite(sparse.fileno(), b"edit", 40 * MiB + 5000)
    with closing(sqlite3.connect(tree / "rows.db")) as db, db:
        db.execute("update t set value = randomblob(100) where id % 1000 = 1")
    assert send(pair.a, tree, "--overwrite")["wire_bytes"] < 130 * KiB
    assert_same(tree, pair.b.inbox / "t")
    assert (pair.b.inbox / "t/sparse").stat().st_blocks * 512 < 3 * MiB
    other = make_file(tree / "rows.db", 4 * MiB, 99)
    summary = send(pair.a, tree, "--overwrite")
    assert summary["wire_bytes"] < 4 * MiB * 1.02 and summary["saved_by_deltas"] == 0
    assert_same(other, pair.b.inbox / "t/rows.db")


@pytest.mark.parametrize("receipt", [False, True])
def test_a_delta_that_is_interrupted_resumes(pair, receipt):
    source = make_file(pair.a.files / "image", SIZE)
    send(pair.a, source)
    old = source.read_bytes()
    change(source, lambda data, dice: (scatter(data, dice, 600), insert(data, dice)))
    flags = ["--overwrite", *(["--receipt", pair.a.files / "sums"] if receipt else [])]
    job = start_send(pair.a, source, *flags, "--limit", "2M")
    carried(pair.wire, 2 * MiB, job)
    job.signal(signal.SIGINT)
    job.wait(None)
    assert (pair.b.inbox / "image").read_bytes() == old
    assert send(pair.a, source, *flags)["wire_bytes"] < 2.2 * MiB
    assert_same(source, pair.b.inbox / "image")
    if receipt:
        assert digest(source.read_bytes()).hex() in (pair.a.files / "sums").read_text()


def test_a_delta_outlives_its_wire(make_pair):
    pair = make_pair("thunderbolt", "ethernet")
    source = make_file(pair.a.files / "image", SIZE)
    send(pair.a, source)
    change(source, lambda data, dice: (scatter(data, dice, 400), shuffle(data, dice)))
    job = start_send(pair.a, source, "--overwrite", "--limit", "2M")
    carried(pair.wire, 500 * KiB, job)
    pair.wire.cut()
    assert job.wait().json["wire_bytes"] < 4 * MiB
    assert_same(source, pair.b.inbox / "image")


def ask(stream, file, kind, offset, guess, data=b""):
    message = pack(file[0], 0, kind, offset, len(guess), digest(guess))
    return stream.ask(Frame.CHUNK, message, data).verdict


def test_a_peer_cannot_search_a_file_that_it_may_not_read(pair):
    secret = make_file(pair.b.inbox / "secret", 64 * KiB).read_bytes()
    stream = RawPeer(pair.b).join(overwrite=True)
    for compare in False, True:
        file, _ = stream.open("secret", len(secret), replace=True, compare=compare)
        assert [ask(stream, file, kind, 0, secret) for kind in range(FIND, PATCH + 1)] == \
            [Verdict.WANT] * 4


def test_a_peer_cannot_guess_a_byte_at_a_time_or_spoil_a_file(pair):
    stream = RawPeer(pair.b).join(overwrite=True)
    old = random.Random(3).randbytes(200 * KiB)
    assert stream.whole("f", old).verdict == Verdict.DONE
    file, _ = stream.open("f", len(old), replace=True)
    assert ask(stream, file, FIND, 70_001, old[70_001:70_002]) == Verdict.WANT
    assert ask(stream, file, FIND, 140_001, old[140_001:150_001]) == Verdict.DONE
    known = old[:9000]
    wrong = [byte for byte in range(256) if byte != old[9000]][:40]
    for byte in *wrong, old[9000]:
        assert ask(stream, file, FIND, 0, known + bytes([byte])) == Verdict.WANT
    for kind in COARSE, FINE, PATCH:
        for junk in b"\xff" * 30, struct.pack("<Q", 1 << 62), pack(1 << 40, 1 << 40), b"\x81":
            assert ask(stream, file, kind, 0, old[:5000], junk) == Verdict.WANT
    assert ask(stream, file, FIND, len(old) - 1, old[:5000]) == Verdict.FAILED
    assert ask(stream, file, PATCH + 1, 0, old[:5000]) == Verdict.FAILED
    assert stream.end(file, [(0, old)]).verdict == Verdict.CHANGED
    assert (pair.b.inbox / "f").read_bytes() == old
