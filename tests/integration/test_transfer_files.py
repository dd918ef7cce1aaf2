"""Every kind of name, file and folder arrives as it was, or fails alone and says why."""

import os
import socket
import stat
from pathlib import Path

import pytest

from sending import errors, send, unescape
from trees import KiB, MiB, assert_same, make_file, make_tree, snapshot, temporaries

ODD_NAMES = [b"n" * 255, b"latin\xe9", "caf\u00e9".encode(), "cafe\u0301".encode(), b"100%41",
             b"#?:&=+", b" two  spaces ", b"new\nline", b"back\\xe9slash", b"-rf", b"...", b'"\'']


@pytest.mark.parametrize("kind", ["thunderbolt", "ethernet"])
def test_sizes_on_both_sides_of_every_boundary(make_pair, kind):
    pair = make_pair(kind)
    sizes = {(1 << bits) + step for bits in range(23) for step in (-1, 0, 1)}
    for size in sizes:
        make_file(pair.a.files / "t" / str(size), size, size)
    summary = send(pair.a, "t")
    assert_same(pair.a.files / "t", pair.b.inbox / "t")
    assert (summary["ok"], summary["files"], summary["bytes"], summary["errors"]) == (
        True, len(sizes), sum(sizes), [])
    assert sum(sizes) < summary["wire_bytes"] < pair.wire.bytes()
    assert summary["wire_bytes"] == sum(route["bytes"] for route in summary["routes"])


def test_a_real_tree(pair):
    source = Path("/usr/include/linux")
    send(pair.a, source)
    assert_same(source, pair.b.inbox / "linux")


def test_sources_arrive_by_their_last_name_in_the_named_folder(pair):
    make_tree(pair.a.files, {"one": "1", "deep/two/x": "2", "three/y": "3"})
    pair.a.run("send", "../one", "../deep/two/", ".", "nas:2026/may", cwd=pair.a.files / "three")
    assert set(snapshot(pair.b.inbox / "2026/may")) == {
        ".", "one", "two", "two/x", "three", "three/y"}


def test_odd_names_arrive_byte_for_byte_and_json_gives_them_back(pair):
    tree = make_tree(pair.a.files / "t", {name + b"/" + name: name for name in ODD_NAMES})
    send(pair.a, tree)
    assert_same(tree, pair.b.inbox / "t")
    make_tree(tree, {name + b"/" + name: name * 2 for name in ODD_NAMES})
    assert {unescape(path) for path in errors(send(pair.a, tree, code=1))} == {
        b"t/" + name + b"/" + name for name in ODD_NAMES}


def test_a_name_cannot_steer_the_terminal(pair):
    name = "\x1b[2J\x1b]0;title\x07<b>"
    source = make_tree(pair.a.files, {name: "new"}) / name
    make_tree(pair.b.inbox, {name: "differs"})
    shown = [pair.a.run("send", source, "nas:", code=1).text,
             pair.a.run("send", "--dry-run", "--overwrite", source, "nas:").text,
             pair.a.run("jobs", "--all").text]
    assert all("\\x1b[2J" in text for text in shown)
    shown += [pair.a.logs(), pair.b.logs(), pair.b.run("jobs", "--all").text]
    assert not any("\x1b" in text or "\x07" in text for text in shown)


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_the_second_of_two_sources_with_one_destination_fails(pair, flags):
    make_tree(pair.a.files, {"card1/clip": "first", "card2/clip": "other", "last": "last"})
    for card in "card1", "card2":
        os.utime(pair.a.files / card / "clip", (1e9, 1e9))
    summary = send(pair.a, "card1/clip", "card2/clip", "last", *flags, code=1)
    assert len(summary["errors"]) == 1 and "clip" in summary["errors"][0]["path"]
    assert (pair.b.inbox / "clip").read_text() == "first" and (pair.b.inbox / "last").exists()


def test_twins_that_the_destination_merges_do_not_overwrite_each_other(make_pair, shim):
    pair = make_pair("ethernet", up=False)
    shim(pair.b, pair.b.inbox, FOLD=1)
    pair.up()
    tree = make_tree(pair.a.files / "t", {"Readme": "Readme", "README": "README", "other": "x"})
    for twin in "Readme", "README":
        os.utime(tree / twin, (1e9, 1e9))
    for flags in [], [], ["--overwrite"]:
        [failed] = errors(send(pair.a, tree, *flags, code=1))
        kept = "Readme" if failed == "t/README" else "README"
        assert {p.name: p.read_text() for p in (pair.b.inbox / "t").iterdir()} == {
            kept: kept, "other": "x"}


def test_empty_things_and_far_times_are_kept(pair):
    tree = pair.a.files / "t"
    for ns in 0, -86400 * 10**9 - 123456789, 2**32 * 10**9 + 987654321:
        (tree / f"folder{ns}").mkdir(parents=True)
        (tree / f"file{ns}").touch()
        for kind in "folder", "file":
            os.utime(tree / f"{kind}{ns}", ns=(0, ns))
    send(pair.a, tree)
    assert_same(tree, pair.b.inbox / "t")


def test_a_read_only_folder_can_be_sent_twice_by_an_ordinary_user(pair):
    tree = pair.a.files / "t"
    for name in "first", "second":
        make_tree(tree, {f"inner/{name}": name})
        make_file(tree / f"inner/large {name}", 3 * MiB).chmod(0o400)
        for folder in tree / "inner", tree:
            folder.chmod(0o555)
        send(pair.a, tree)
        assert_same(tree, pair.b.inbox / "t")
        (tree / "inner").chmod(0o755)


def test_links_arrive_as_links(pair):
    tree = make_tree(pair.a.files / "t", {"file": "x"})
    outside = make_tree(pair.a.files / "outside", {"private": "x"})
    for name, target in [("relative", "file"), ("absolute", outside), ("dangling", "nowhere"),
                         ("self", "self"), ("up", ".."), ("long", "x/" * 2000)]:
        (tree / name).symlink_to(target)
    for _ in range(2):
        send(pair.a, tree)
        assert_same(tree, pair.b.inbox / "t")


def test_a_link_at_the_destination_is_never_followed(pair):
    outside = make_tree(pair.lab.folder / "outside", {"file": "precious"})
    before = snapshot(outside)
    (pair.a.files / "links").mkdir()
    (pair.a.files / "links/d").symlink_to(outside)
    (pair.a.files / "links/f").symlink_to(outside / "file")
    send(pair.a, "links/d", "links/f")
    make_tree(pair.a.files, {"d/x": "x", "f": "replacement"})
    send(pair.a, "d", "f", code=1)
    pair.a.run("send", "f", "nas:d", code=1)
    send(pair.a, "d", "f", "--overwrite", code=None)
    assert snapshot(outside) == before


@pytest.mark.parametrize("folder", ["..", "../x", "a/../../x"])
def test_a_destination_outside_the_inbox_is_refused(pair, folder):
    make_tree(pair.a.files, {"escapee": "x"})
    result = pair.a.run("send", "escapee", f"nas:{folder}", code=None)
    assert result.code in (1, 2) and ".." in result.err
    assert not list(pair.b.home.parent.rglob("escapee"))


def test_setuid_bits_are_dropped_and_special_files_are_skipped(pair, monkeypatch):
    tree = make_tree(pair.a.files / "t", {"tool": "x"})
    (tree / "tool").chmod(0o6755)
    os.mkfifo(tree / "a-fifo")
    monkeypatch.chdir(tree)
    with socket.socket(socket.AF_UNIX) as unix:
        unix.bind("a-socket")
    (tree / "a-device").touch()
    pair.a.host.run("mount", "--bind", "/dev/zero", tree / "a-device")
    warnings = pair.a.run("send", tree, "nas:").err
    assert all(name in warnings for name in ("a-fifo", "a-socket", "a-device"))
    assert os.listdir(pair.b.inbox / "t") == ["tool"]
    assert stat.S_IMODE((pair.b.inbox / "t/tool").stat().st_mode) == 0o755


def test_what_cannot_be_read_fails_alone(pair):
    tree = make_tree(pair.a.files / "t", {"good": "x", "locked": "x", "closed/x": "x"})
    (tree / "locked").chmod(0)
    (tree / "closed").chmod(0)
    failed = errors(send(pair.a, tree, code=1))
    assert set(failed) == {"t/locked", "t/closed"}
    assert all("Permission denied" in reason for reason in failed.values())
    assert_same(tree / "good", pair.b.inbox / "t/good")
    assert not (pair.b.inbox / "t/locked").exists()


def test_holes_stay_holes(pair):
    image = pair.a.files / "image"

    def write_image(*offsets):
        with image.open("wb") as file:
            for offset in offsets:
                file.seek(offset)
                file.write(b"data" * 64 * KiB)
            file.truncate(64 * MiB + 5)
    # The middle and the tail become holes in the second, and all of it in the third.
    for offsets in [0, 20 * MiB + 17, 63 * MiB], [0], []:
        write_image(*offsets)
        assert send(pair.a, image, "--overwrite")["wire_bytes"] < 8 * MiB
        assert_same(image, pair.b.inbox / "image")
        assert (pair.b.inbox / "image").stat().st_blocks * 512 < (len(offsets) + 1) * 300 * KiB


def test_hard_links_stay_linked(pair):
    tree = make_tree(pair.a.files / "t", {"small": "x", "d/alone": "x"})
    make_file(tree / "large", 4 * MiB)
    for name in "small", "large":
        os.link(tree / name, tree / "d" / name)
    for _ in range(2):
        assert send(pair.a, tree)["wire_bytes"] < 5 * MiB
        copy = pair.b.inbox / "t"
        assert_same(tree, copy)
        assert all((copy / name).samefile(copy / "d" / name) for name in ("small", "large"))
        assert (copy / "d/alone").stat().st_nlink == 1


def test_user_attributes_are_kept(pair):
    tree = make_tree(pair.a.files / "t", {"small": "x"})
    make_file(tree / "large", 3 * MiB)
    attributes = {"user.tag": b"red\0\xff", "user.empty": b""}
    for name in ".", "small", "large":
        for key, value in attributes.items():
            try:
                os.setxattr(tree / name, key, value)
            except OSError as error:
                pytest.skip(f"the temporary folder keeps no user attributes: {error}")
        (tree / name).chmod(0o555)
    send(pair.a, tree)
    for name in ".", "small", "large":
        copy = pair.b.inbox / "t" / name
        assert {key: os.getxattr(copy, key) for key in attributes} == attributes


def test_a_folder_with_more_files_than_the_sender_keeps_in_flight(make_pair):
    pair = make_pair("ethernet", up=False)
    source, inbox = pair.a.host.tmpfs(pair.a.files), pair.b.host.tmpfs(pair.b.inbox)
    pair.up()
    names = {str(n) for n in range(20000)}
    (source / "many").mkdir()
    for name in names:
        os.mknod(f"{source}/many/{name}", 0o644)
    assert send(pair.a, "many")["files"] == len(names)
    assert set(os.listdir(inbox / "many")) == names


def test_exclude_and_dry_run(pair):
    make_tree(pair.a.files / "t", {"a.mov": "123", "a.tmp": "x", "d/b.tmp": "x", "cache/c": "x"})
    flags = ["--exclude", "*.tmp", "--exclude", "cache"]
    plan = pair.a.run("send", "t", "nas:new/folder", "--dry-run", *flags).text
    assert "t/a.mov" in plan and ".tmp" not in plan and "cache" not in plan
    assert not list(pair.b.inbox.glob("*"))
    summary = send(pair.a, "t", *flags)
    assert (summary["files"], summary["bytes"]) == (1, 3)
    assert set(snapshot(pair.b.inbox / "t")) == {".", "a.mov", "d"}
    assert not temporaries(pair.b.inbox)


def test_a_get_takes_as_many_globs_as_its_first_frame_holds(pair):
    share = make_tree(pair.b.files / "share", {"a.mov": "123", "a.tmp": "x"})
    pair.b.configure(f"[shares]\nshare = {share}")
    pair.b.reload()
    globs = ["--exclude=*.tmp", *[f"--exclude={'x' * 4000}"] * 39]
    pair.a.run("get", "nas:share", ".", *globs)
    assert os.listdir(pair.a.files / "share") == ["a.mov"]
    assert "--exclude" in pair.a.run("get", "nas:share", ".", *globs, globs[1], code=2).err


@pytest.mark.parametrize("flags, checker", [([], "xxhsum"), (["--receipt-sha256"], "sha256sum")])
def test_a_receipt_checks_out_at_the_destination(pair, flags, checker):
    tree = make_tree(pair.a.files / "t", {"empty": "", "d/two words": "x", "skipped": "y"})
    make_file(tree / "large", 5 * MiB + 1)
    pair.a.run("send", "t/skipped", "nas:t")
    receipt = pair.a.files / "receipt"
    send(pair.a, tree, "--receipt", "receipt", *flags)
    assert len(receipt.read_text().splitlines()) == 4
    pair.b.host.run(checker, "-c", "--strict", receipt, cwd=pair.b.inbox)
    (pair.b.inbox / "t/skipped").write_text("z")
    assert pair.b.host.run(checker, "-c", receipt, cwd=pair.b.inbox, check=False).returncode == 1
