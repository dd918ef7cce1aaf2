"""--verify: the destination reads each file back from its disk."""

from contextlib import closing
from types import SimpleNamespace

from netlab import wait_for
from rawpeer import RawSource
from trees import assert_same, edit, make_file, make_tree, temporaries
from volumes import caching_bindfs

MIB = 1 << 20


def same(a, b):
    return a.read_bytes() == b.read_bytes()


def test_a_drive_that_spoils_what_it_was_given_is_caught(make_pair, shim):
    """The FUSE server stores other bytes than it was given."""
    pair = make_pair("ethernet", up=False)
    desk, nas = pair.a, pair.b
    drive, rot = nas.files / "drive", nas.files / "rot"
    server = SimpleNamespace(env={})
    shim(server, f"{drive}.backing", ROT=rot)
    caching_bindfs(nas.host, drive, server.env)
    stored = drive.with_name("drive.backing")
    nas.configure(f"[share drive]\npath = {drive}\nwritable = true\n")
    memory = desk.host.tmpfs(desk.files / "memory")
    pair.up()
    card = desk.files / "card"
    make_tree(card, {"small": "small", "empty": ""})
    make_file(card / "large", 5 * MIB + 1)
    with (card / "sparse").open("wb") as file:
        file.seek(9 * MIB)
        file.write(b"end")

    rot.touch()
    for node, place in (desk, "nas:drive/bad"), (nas, drive / "bad"):
        summary = node.json("send", "--verify", card, place, code=1)
        assert {error["path"]: error["cause"] for error in summary["errors"]} == {
            f"card/{name}": "corrupt" for name in ("small", "large", "sparse")}
        assert [path.name for path in (stored / "bad/card").iterdir()] == ["empty"]

    job = desk.start("send", "--verify", "--limit", "16M", card / "large", "nas:drive/once")
    strikes = rot.stat().st_size
    wait_for(lambda: rot.stat().st_size > strikes, "a spoilt write", every=0.005)
    rot.unlink()
    job.wait()
    assert same(stored / "once/large", card / "large")

    cached = nas.host.path(drive) / "once/large"
    assert same(cached, card / "large")
    edit(stored / "once/large", MIB, keep_time=True)
    assert same(cached, card / "large"), "the kernel still has the good bytes"
    summary = desk.json("send", "--verify", card / "large", "nas:drive/once", code=1)
    assert summary["cause"] == "differs"
    desk.run("send", "--verify", "--overwrite", card / "large", "nas:drive/once")
    assert same(stored / "once/large", card / "large")
    assert not temporaries(stored)

    desk.run("send", "--verify", card, "nas:drive/good")
    desk.run("get", "--verify", "nas:drive/good/card", desk.files / "memory")
    assert_same(stored / "good/card", memory / "card")
    edit(memory / "card/small", 0, keep_time=True)
    summary = desk.json("get", "--verify", "nas:drive/good/card", desk.files / "memory", code=1)
    assert (summary["skipped"], summary["cause"]) == (3, "differs")


def test_a_peer_that_cannot_verify_is_refused(make_pair):
    pair = make_pair("thunderbolt")
    with closing(RawSource(pair.b)) as source:
        job = pair.a.start("get", "--verify", "nas:pool/x", "new", "--json")
        while source.accept(job):
            continue
        assert job.wait(1).json["cause"] == "peer_too_old"
