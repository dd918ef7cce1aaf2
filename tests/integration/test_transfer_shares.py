"""Shares, `ls` and `get`; and pipes both ways."""

import os
import signal
import subprocess

import pytest

from netlab import wait_for
from sending import by_link, carried, errors, send, start_send, unescape, wait_idle
from trees import KiB, MiB, assert_same, make_file, make_tree, temporaries


@pytest.fixture
def nas(make_pair):
    """A pair on two wires. `media` is a read-only share of "nas" and `drop` a writable one."""
    pair = make_pair("thunderbolt", "ethernet", up=False)
    root = make_tree(pair.b.files, {"media/hello": "hello", "drop/x": "x", "family/diary": "x",
                                    "unshared/private": "private"})
    pair.b.configure(f"[shares]\nmedia = {root}/media\n"
                     f"[share drop]\npath = {root}/drop\nwritable = true\npeers = desk\n"
                     f"[share family]\npath = {root}/family\nwritable = true\npeers = laptop")
    pair.media, pair.drop, pair.here = root / "media", root / "drop", pair.a.files
    pair.up()
    return pair


def listed(node, where):
    return {unescape(line["path"]): line for line in node.run("ls", where, "--json").lines
            if "path" in line}


def test_ls_shows_shares_then_their_entries(nas):
    make_tree(nas.media, {b"odd\xff\n": "123", "folder/inner": "x"})
    (nas.media / "link").symlink_to("hello")
    assert set(listed(nas.a, "nas:")) == {b"media", b"drop"}
    entries = listed(nas.a, "nas:media")
    assert {name: entry["type"] for name, entry in entries.items()} == {
        b"hello": "file", b"odd\xff\n": "file", b"folder": "folder", b"link": "link"}
    assert entries[b"hello"]["size"] == 5
    assert "inner" in nas.a.run("ls", "nas:media/folder").out
    assert "nothing" in nas.a.run("ls", "nas:media/nothing", code=1).err


def test_get_copies_a_tree_and_skips_it_the_next_time(nas):
    tree = make_tree(nas.media / "t", {f"d{n % 3}/{n}": "x" * n for n in range(50)})
    make_file(tree / "large", 6 * MiB)
    (tree / "empty").mkdir()
    (tree / "link").symlink_to("large")
    summary = nas.a.json("get", "nas:media/t", ".")
    assert_same(tree, nas.here / "t")
    assert summary["files"] == 52 and list(by_link(summary)) == ["thunderbolt"]
    assert nas.a.json("get", "nas:media/t", ".")["wire_bytes"] < 40 * KiB
    (nas.here / "t/large").write_text("mine")
    assert "--overwrite" in errors(nas.a.json("get", "nas:media/t", ".", code=1))["t/large"]
    nas.a.run("get", "nas:media/t", ".", "--overwrite")
    assert_same(tree, nas.here / "t")


def test_get_resumes_and_fails_over(nas):
    source = make_file(nas.media / "film", 40 * MiB)
    command = "get", "nas:media/film", ".", "--limit", "24M", "--json"
    job = nas.a.start(*command)
    carried(nas.thunderbolt, 16 * MiB, job)
    job.signal(signal.SIGINT)
    assert job.wait(None).code and not (nas.here / "film").exists()
    job = nas.a.start(*command)
    carried(nas.thunderbolt, 4 * MiB, job)
    nas.thunderbolt.unplug()
    summary = job.wait().json
    assert list(by_link(summary)) == ["thunderbolt", "ethernet"]
    assert summary["wire_bytes"] < 36 * MiB
    assert_same(source, nas.here / "film")


def test_only_a_writable_share_takes_files(nas):
    source = make_file(nas.here / "new", KiB)
    nas.a.run("send", source, "nas:drop/may")
    assert_same(source, nas.drop / "may/new")
    assert "read-only" in nas.a.run("send", source, "nas:media", code=1).err
    nas.a.run("send", source, "nas:family", code=1)
    assert list(nas.b.home.parent.rglob("new")) == [nas.drop / "may/new"]


def test_nothing_outside_a_share_can_be_read(nas):
    (nas.media / "door").symlink_to(nas.b.files / "unshared")
    (nas.media / "window").symlink_to(nas.b.files / "unshared/private")
    make_tree(nas.b.inbox, {"private": "private"})
    for path in ["family/diary", "unshared/private", "media/../unshared/private", "inbox/private",
                 "media/door/private", f"{nas.b.files}/unshared/private"]:
        for command in ["get", f"nas:{path}", "."], ["ls", f"nas:{path}"]:
            assert nas.a.run(*command, code=None).code in (1, 2), command
    assert nas.a.run("get", "nas:media/window", "-", code=1).data == b""
    assert not os.listdir(nas.here)
    nas.a.run("get", "nas:media", ".")
    assert_same(nas.media, nas.here / "media")


@pytest.mark.parametrize("size", [0, 5, 9 * MiB + 1])
def test_pipes_both_ways(nas, size):
    data = make_file(nas.here / "data", size).read_bytes()
    assert nas.a.json("send", "-", "nas:drop", "--name", "dump", input=data)["bytes"] == size
    assert (nas.drop / "dump").read_bytes() == data
    result = nas.a.run("get", "nas:drop/dump", "-", "--json")
    assert result.data == data and '"ok": true' in result.err.splitlines()[-1]


def test_a_pipe_replaces_a_file_only_when_asked(pair):
    make_tree(pair.b.inbox, {"dump": "old"})
    assert "--overwrite" in errors(send(pair.a, "-", "--name", "dump", input="new", code=1))["dump"]
    assert (pair.b.inbox / "dump").read_text() == "old"
    send(pair.a, "-", "--name", "dump", "--overwrite", input="new")
    assert (pair.b.inbox / "dump").read_text() == "new"


@pytest.mark.parametrize("direction", ["send", "get"])
def test_a_pipe_fails_over(nas, direction):
    source = make_file(nas.media / "film", 24 * MiB)
    if direction == "send":
        cat = nas.a.host.spawn("cat", source, stdout=subprocess.PIPE)
        with cat.stdout:
            job = start_send(nas.a, "-", "--name", "film", "--limit", "20M", stdin=cat.stdout)
    else:
        job = nas.a.start("get", "nas:media/film", "-", "--limit", "20M")
    carried(nas.thunderbolt, 6 * MiB, job)
    nas.thunderbolt.remove()
    result = job.wait()
    arrived = (nas.b.inbox / "film").read_bytes() if direction == "send" else result.data
    assert nas.ethernet.bytes() > MiB and (arrived == source.read_bytes()) is True


@pytest.mark.parametrize("cut", ["command", "wire", "receiver"])
def test_a_pipe_that_is_cut_leaves_no_file(pair, cut):
    job = start_send(pair.a, "-", "--name", "dump", "--retry", "1s", stdin=subprocess.PIPE)
    job.process.stdin.write(os.urandom(4 * MiB))
    job.process.stdin.flush()
    wait_for(lambda: pair.wire.bytes() > 2 * MiB, "the first chunks")
    {"command": lambda: job.signal(signal.SIGINT), "wire": pair.wire.unplug,
     "receiver": lambda: pair.b.kill("transfer")}[cut]()
    job.process.stdin.close()  # as when Ctrl-C ends the whole pipeline
    assert job.wait(None, timeout=30).code != 0
    wait_idle(pair.a, pair.b)
    assert not (pair.b.inbox / "dump").exists()
    assert cut == "receiver" or not temporaries(pair.b.inbox)


def test_a_reader_that_goes_away_ends_a_get(nas):
    make_file(nas.media / "film", 16 * MiB)
    job = nas.a.start("get", "nas:media/film", "-", stdout=subprocess.PIPE)
    with job.process.stdout as output:
        assert len(output.read(KiB)) == KiB
    assert job.wait(None, timeout=20).code != 0
    wait_idle(nas.a, nas.b)
