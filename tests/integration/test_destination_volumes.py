"""Destinations that are not ordinary Unix folders."""

import os
import random
import subprocess

import pytest

import volumes
from sending import errors, send
from trees import KiB, MiB, assert_same, make_file, make_tree, snapshot, temporaries


def inbox_on(make_pair, mount):
    pair = make_pair("ethernet", up=False)
    inbox = mount(pair.b.host, pair.b.inbox)
    pair.up()
    return pair, inbox


@pytest.mark.parametrize("mount", [volumes.bindfs, volumes.exfat])
def test_times_are_kept_through_fuse(make_pair, mount):
    pair, inbox = inbox_on(make_pair, mount)
    tree = pair.a.files / "t"
    paths = [make_file(tree / "d/small", KiB), make_file(tree / "large", MiB), tree / "d", tree]
    for path in paths:
        os.utime(path, (0, 1_200_000_000))
    send(pair.a, tree)
    assert {(inbox / path.relative_to(tree.parent)).stat().st_mtime for path in paths} == \
        {1_200_000_000}
    assert send(pair.a, tree)["skipped"] == send(pair.a, tree, "--checksum")["skipped"] == 2


def test_a_name_that_the_volume_forbids_fails_before_its_bytes_cross(make_pair):
    pair, inbox = inbox_on(make_pair, volumes.exfat)
    tree = make_tree(pair.a.files / "t", {"fine": "x", "caf\u00e9": "x", "why?": "x"})
    make_file(tree / "12:30.mov", 8 * MiB)
    before = snapshot(inbox)
    planned = errors(send(pair.a, tree, "--dry-run", code=1))
    assert snapshot(inbox) == before
    summary = send(pair.a, tree, code=1)
    assert errors(summary) == planned and set(planned) == {"t/12:30.mov", "t/why?"}
    assert "does not allow ':'" in planned["t/12:30.mov"] and summary["wire_bytes"] < 100 * KiB
    assert {error["cause"] for error in summary["errors"]} == {"bad_name"}
    assert sorted(os.listdir(inbox / "t")) == ["caf\u00e9", "fine"] and not temporaries(inbox)


@pytest.mark.parametrize("where", ["top", "new folder", "mounted beneath"])
def test_a_dry_run_foresees_what_the_volume_refuses(make_pair, where):
    pair = make_pair("ethernet", up=False)
    volume = volumes.exfat(pair.b.host,
                           pair.b.inbox / "t" if where == "mounted beneath" else pair.b.inbox)
    pair.up()
    tree = make_tree(pair.a.files / "t", {"fine": "x", "d/x:y/a": "x", "d/x:y/b": "x",
                                          "d/\u00e9a": "x", "d/\u00c9A": "x"})
    make_file(tree / "12:30.mov", 8 * MiB)
    (tree / "link").symlink_to("fine")
    before = snapshot(volume)
    for flags in ["--dry-run"], []:
        assert snapshot(volume) == before
        summary = pair.a.json("send", tree, "nas:new/deeper" if where == "new folder" else "nas:",
                              *flags, code=1)
        assert sorted(error["path"].lower() for error in summary["errors"]) == \
            ["t/12:30.mov", "t/d/x:y", "t/d/\u00e9a", "t/link"]
        assert summary["wire_bytes"] < 100 * KiB and not temporaries(volume)


def test_a_destination_that_cannot_seek(make_pair):
    pair, inbox = inbox_on(make_pair, volumes.rclone)
    tree = make_tree(pair.a.files / "t", {"small": "x", "empty": ""})
    make_file(tree / "film", 40 * MiB)
    os.truncate(make_file(tree / "sparse", MiB), 6 * MiB)
    os.truncate(make_file(tree / "small sparse", KiB), 200 * KiB)
    piped = random.Random(1).randbytes(3 * MiB)
    send(pair.a, tree, "--streams", 8)
    pair.a.run("send", "-", "--name", "piped", "nas:t", input=os.fsdecode(piped))
    expected = {path.name: path.read_bytes() for path in tree.iterdir()} | {"piped": piped}
    assert sorted(os.listdir(inbox / "t")) == sorted(expected)
    assert [name for name in expected if (inbox / "t" / name).read_bytes() != expected[name]] == []


def test_new_folders_with_accents_do_not_each_cost_a_listing(make_pair):
    pair, inbox = inbox_on(make_pair, volumes.bindfs)
    tree = make_tree(pair.a.files / "t", {f"\u00e9{n}/f": "x" for n in range(300)})
    trace = pair.lab.folder / "trace"
    tracer = pair.b.host.spawn("strace", "-f", "-e", "trace=getdents64", "-o", trace, "-p",
                               pair.b.pid("transfer"), stderr=subprocess.PIPE)
    assert b"attached" in tracer.stderr.readline()
    send(pair.a, tree)
    first = trace.read_text().count("getdents64(")
    send(pair.a, tree)
    tracer.terminate()
    tracer.communicate()
    # The second job reads each folder once, in two calls, for its digest.
    assert first < 30 and 0 < trace.read_text().count("getdents64(") < 60 + 2 * 300
    assert_same(tree, inbox / "t")


@pytest.mark.parametrize("size", [KiB, 2 * MiB])
def test_a_file_that_is_a_mount_point_fails_and_the_rest_go_on(pair, size):
    tree = make_tree(pair.a.files / "t", {"other": "x"})
    make_file(tree / "mounted", size)
    copy = make_tree(pair.b.inbox / "t", {"mounted": "beneath"})
    above = make_tree(pair.b.files, {"above": "above"}) / "above"
    pair.b.host.run("mount", "--bind", above, copy / "mounted")
    [error] = send(pair.a, tree, "--overwrite", code=1, timeout=20)["errors"]
    assert (error["path"], error["cause"]) == ("t/mounted", "in_use")
    assert above.read_text() == "above" and (copy / "other").exists() and not temporaries(copy)


@pytest.mark.parametrize("size", [KiB, 2 * MiB])
def test_a_file_whose_closing_fails_gets_no_name(make_pair, shim, size):
    pair = make_pair("ethernet", up=False)
    switch = pair.lab.folder / "switch"
    shim(pair.b, pair.b.inbox, BAD_CLOSE=switch)
    pair.up()
    source = make_file(pair.a.files / "x", size)
    send(pair.a, make_file(pair.a.files / "old/x", size, 1))
    switch.touch()
    [error] = send(pair.a, source, "--overwrite", code=1)["errors"]
    assert error["cause"] == "io" and not temporaries(pair.b.inbox)
    assert_same(pair.a.files / "old/x", pair.b.inbox / "x")
    switch.unlink()
    send(pair.a, source, "--overwrite")
    assert_same(source, pair.b.inbox / "x")


def test_many_large_files_arrive_with_few_descriptors(make_pair):
    pair = make_pair("ethernet", up=False)
    pair.b.wrapper = ["prlimit", "--nofile=256"]
    pair.up()
    for n in range(200):
        make_file(pair.a.files / f"t/{n}", 260 * KiB, n)
    send(pair.a, "t", "--streams", 16)
    assert_same(pair.a.files / "t", pair.b.inbox / "t")
