"""A peer learns nothing of the contents of an inbox file that it did not send."""

import os
import shutil

import pytest

from rawpeer import MTIME, Entry, Frame, RawPeer, Verdict, digest, entry, pack
from sending import send
from trees import KiB, MiB, assert_same, edit, make_file, snapshot


def answers(pair, guess):
    """What a sender sees of each way to ask, but for the time that it took."""
    seen = []
    for flags in ["-n", "-c"], ["-n"], ["-c"], ["-n", "-c", "--overwrite"]:
        summary = send(pair.a, guess, *flags, code=None)
        seen.append([summary[key] for key in ("ok", "skipped", "failed", "errors")])
    return seen


@pytest.mark.parametrize("size", [KiB, 2 * MiB])
@pytest.mark.parametrize("origin", ["its owner", "its owner's edit"])
def test_a_right_guess_gets_the_answers_of_a_wrong_one(pair, size, origin):
    secret = pair.b.inbox / "secret"
    if origin == "its owner":
        make_file(secret, size, 1)
    else:
        send(pair.a, make_file(pair.a.files / "secret", size, 1))
        edit(secret, 5)
    right, wrong = (make_file(pair.a.files / name / "secret", size) for name in ("right", "wrong"))
    shutil.copy2(secret, right)
    shutil.copystat(secret, wrong)
    assert answers(pair, right) == answers(pair, wrong)
    assert send(pair.a, right, "-c", "--overwrite")["wire_bytes"] > size
    assert send(pair.a, right, "-c")["skipped"] == 1


def test_a_peer_may_compare_its_own_files_but_not_another_s(make_pair, lab):
    pair = make_pair("ethernet", up=False)
    laptop = lab.node(lab.host("laptop"))
    lab.wire(laptop.host, pair.b.host, "ethernet")
    laptop.pair(pair.b)
    pair.up()
    laptop.up().wait_route(pair.b, "ethernet")
    film = make_file(pair.a.files / "film", 2 * MiB)
    send(laptop, film)
    assert "not compared" in send(pair.a, film, "-c", code=1)["errors"][0]["reason"]
    pair.b.down()
    pair.b.up()
    edit(film, MiB)
    assert send(laptop, film, "--overwrite")["wire_bytes"] < MiB
    assert send(laptop, film, "-c")["skipped"] == 1


def test_a_share_s_files_are_compared_whoever_wrote_them(make_pair):
    pair = make_pair("ethernet", up=False)
    copy = make_file(pair.b.files / "pool/film", 2 * MiB)
    pair.b.configure(f"[share pool]\npath = {copy.parent}\nwritable = yes")
    pair.up()
    film = make_file(pair.a.files / "film", 2 * MiB)
    edit(film, MiB)
    assert pair.a.json("send", film, "nas:pool", "--overwrite")["wire_bytes"] < MiB
    assert_same(film, copy)


def test_a_peer_that_lies_gets_no_further(pair):
    data = make_file(pair.b.inbox / "secret", 4 * KiB).read_bytes()
    os.utime(pair.b.inbox / "secret", (0, 1_000_000_000))
    stream = RawPeer(pair.b).join()
    assert stream.whole("secret", bytes(len(data))).verdict == Verdict.CHANGED
    assert stream.whole("mine", kind=Entry.HARDLINK, target="secret",
                        size=len(data)).verdict == Verdict.COPY
    offer = pack(entry("secret", len(data)), True, digest(data))
    assert stream.ask(Frame.OFFER, offer).verdict == Verdict.FAILED
    (number, _), _ = stream.open("secret", len(data), compare=True)
    match = pack(number, 0, 2, 0, len(data), digest(data))
    assert stream.ask(Frame.CHUNK, match).verdict == Verdict.WANT


def test_a_hard_link_does_not_reach_into_a_stricter_share(make_pair):
    pair = make_pair("ethernet", up=False)
    pool = pair.b.files / "pool"
    os.utime(make_file(pool / "boss/secret", KiB), (0, MTIME))
    os.utime(make_file(pool / "open", KiB), (0, MTIME))
    pair.b.configure(f"[share pool]\npath = {pool}\nwritable = yes\n"
                     f"[share boss]\npath = {pool}/boss\npeers = none")
    pair.up()
    stream = RawPeer(pair.b).join(remote="pool")
    for target, verdict in ("boss/secret", Verdict.COPY), ("open", Verdict.DONE):
        assert stream.whole("mine", kind=Entry.HARDLINK, target=target, size=KiB).verdict == verdict


def test_overwrite_does_not_open_up_a_file_that_the_peer_did_not_send(pair):
    secret, guess = make_file(pair.b.inbox / "f", KiB, 1), make_file(pair.a.files / "f", KiB, 2)
    shutil.copystat(secret, guess)
    secret.chmod(0o600)
    kept = snapshot(secret)
    assert send(pair.a, guess, "--overwrite")["skipped"] == 0
    assert_same(guess, secret)
    pair.b.run("trash", "restore", "inbox/f")
    assert snapshot(secret) == kept


def test_an_empty_file_is_equal_whoever_made_it(pair):
    os.utime(make_file(pair.b.inbox / "f", 0), (0, MTIME))
    empty = make_file(pair.a.files / "f", 0)
    assert send(pair.a, empty)["skipped"] == send(pair.a, empty, "--checksum")["skipped"] == 1
