"""Modes, times and attributes at the destination, and what a dry run says of it."""

import os
import signal
import stat

import pytest

from sending import carried, errors, send, start_send, wait_idle
from trees import KiB, MiB, assert_same, make_file, make_tree, snapshot


def mode(path):
    return stat.S_IMODE(path.lstat().st_mode)


def xattrs(path):
    return {name: os.getxattr(path, name) for name in os.listxattr(path)}


@pytest.mark.parametrize("flags", [[], ["--checksum"]])
def test_overwrite_brings_all_that_is_copied_up_to_date(pair, flags):
    tree, copy = pair.a.files / "t", pair.b.inbox / "t"
    names = ["small", "large", "read-only", "sticky", "d"]
    for name in names[:-1] + ["d/inner"]:
        make_file(tree / name, MiB if name == "large" else KiB)
    (tree / "link").symlink_to("small")
    for name in names:
        os.setxattr(tree / name, "user.changes", b"old")
        os.setxattr(tree / name, "user.goes", b"old")
    (tree / "read-only").chmod(0o444)
    send(pair.a, tree)
    for name in names:
        os.setxattr(tree / name, "user.changes", b"new")
        os.setxattr(tree / name, "user.comes", b"new")
        os.removexattr(tree / name, "user.goes")
    (tree / "sticky").chmod(0o1644)
    (tree / "d").chmod(0o1755)
    os.utime(tree / "link", (0, 1e9), follow_symlinks=False)
    assert send(pair.a, tree, "--overwrite", *flags)["wire_bytes"] < 40 * KiB
    assert_same(tree, copy)
    assert [xattrs(copy / name) for name in names] == [xattrs(tree / name) for name in names]
    assert (copy / "link").lstat().st_mtime == 1e9


@pytest.mark.parametrize("source, there, after, overwritten", [
    (0o777, 0o700, 0o700, 0o777),
    (0o700, 0o755, 0o700, 0o700),
    (0o755, 0o555, 0o555, 0o755),
    (0o777, 0o1777, 0o1777, 0o777),
    (0o755, 0o2775, 0o2775, 0o2755),
    (0o700, 0o2775, 0o2700, 0o2700),
], ids=lambda value: f"{value:o}")
def test_a_folder_that_was_there_is_widened_only_by_overwrite(pair, source, there, after,
                                                              overwritten):
    tree, copy = make_tree(pair.a.files / "t", {"d/f": "x"}), pair.b.inbox / "t"
    tree.chmod(source)
    copy.mkdir()
    copy.chmod(there)
    send(pair.a, tree)
    assert mode(copy) == after and mode(copy / "d") == mode(tree / "d") | there & stat.S_ISGID
    send(pair.a, tree, "--overwrite")
    assert mode(copy) == overwritten


def test_a_team_folder_keeps_its_setgid_bit_when_the_node_is_not_in_the_team(pair):
    if os.geteuid():
        pytest.skip("giving a folder to another group needs root")
    tree, team = make_tree(pair.a.files / "t", {"f": "x"}), pair.b.inbox / "t"
    tree.chmod(0o755)
    team.mkdir()
    os.chown(team, -1, 1234)
    team.chmod(0o2775)
    send(pair.a, tree)
    assert mode(team) == 0o2775 and (team / "f").stat().st_gid == 1234


def test_a_folder_that_an_interrupted_job_made_gets_its_mode_in_the_next(pair):
    tree = make_file(pair.a.files / "t/film", 8 * MiB).parent
    job = start_send(pair.a, tree, "--limit", "4M")
    carried(pair.wire, MiB, job)
    job.signal(signal.SIGINT)
    wait_idle(pair.a, pair.b)
    assert not mode(pair.b.inbox / "t") & 0o077
    send(pair.a, tree)
    assert_same(tree, pair.b.inbox / "t")


def test_new_folders_and_the_receipt_obey_the_umask_of_a_get(make_pair):
    pair = make_pair("ethernet", up=False)
    pair.b.configure(f"[shares]\ns = {make_tree(pair.b.files / 's', {'f': 'x'})}")
    pair.up()
    pair.a.run("get", "nas:s/f", "new/deeper", "--receipt", "r", umask=0o027)
    assert mode(pair.a.files / "new") == mode(pair.a.files / "new/deeper") == 0o750
    assert mode(pair.a.files / "r") == 0o640


def test_a_dry_run_fails_where_the_real_run_does(pair):
    tree = make_tree(pair.a.files / "t", {"file": "x", "fine/new": "x"})
    (tree / "empty").mkdir()
    make_tree(pair.b.inbox / "t", {"empty": "a file", "file/inner": "in a folder"})
    before = snapshot(pair.b.inbox)
    planned = errors(send(pair.a, tree, "--dry-run", code=1))
    assert snapshot(pair.b.inbox) == before
    assert set(planned) == set(errors(send(pair.a, tree, code=1))) == {"t/empty", "t/file"}


def test_a_folder_that_cannot_be_made_gives_one_error(pair):
    tree = make_tree(pair.a.files / "t", {"d/a": "x", "d/b": "x"})
    make_tree(pair.b.inbox / "t", {"d": "a file"})
    for flags in ["--dry-run"], []:
        assert [error["path"] for error in send(pair.a, tree, *flags, code=1)["errors"]] == ["t/d"]


def test_a_dry_run_fails_in_a_folder_that_cannot_be_written(pair):
    make_tree(pair.a.files, {"x": "x"})
    pair.b.inbox.chmod(0o555)
    for flags in ["--dry-run"], []:
        assert "Permission denied" in pair.a.run("send", "x", "nas:", *flags, code=1).err


@pytest.mark.parametrize("action", ["send", "get"])
def test_a_job_into_its_own_source_makes_one_copy(make_pair, action):
    pair = make_pair("ethernet", up=False)
    tree = make_tree(pair.lab.folder / "t", {"f": "x", "d/t/g": "y", "inner/kept": "z"})
    pair.b.configure(f"[share all]\npath = {tree}\nwritable = yes")
    pair.up()
    args = (tree, "nas:all/inner") if action == "send" else ("nas:all", tree / "inner")
    copy = tree / "inner" / ("t" if action == "send" else "all")
    for _ in range(2):
        pair.a.run(action, *args)
        assert sorted(str(path.relative_to(copy)) for path in copy.rglob("*") if path.is_file()) \
            == ["d/t/g", "f", "inner/kept"]
