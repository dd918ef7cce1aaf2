"""Sources that change under a job, and destinations that fail."""

import os
import shutil

import pytest

from netlab import wait_for
from sending import carried, errors, send, start_send, wait_idle
from trees import KiB, MiB, assert_same, edit, make_file, make_tree, snapshot, temporaries


def rewrite(path, keep_time=False):
    edit(path, 0, b"n" * path.stat().st_size, keep_time)


CHANGES = {
    "vanishes": os.unlink,
    "grows": lambda path: os.truncate(path, 13 * MiB),
    "shrinks": lambda path: os.truncate(path, 100),
    "is rewritten": rewrite,
    "is rewritten with its time kept": lambda path: rewrite(path, keep_time=True),
}


@pytest.mark.parametrize("kind", ["thunderbolt", "ethernet"])
def test_a_source_that_changes_mid_send_is_never_torn(make_pair, kind):
    pair = make_pair(kind)
    for name, change in CHANGES.items():
        source = make_file(pair.a.files / name / "file", 12 * MiB)
        make_tree(source.parent, {"other": "x"})
        versions = [source.read_bytes()]
        job = start_send(pair.a, source.parent, "--limit", "24M", "--streams", 2)
        carried(pair.wire, 2 * MiB, job)
        change(source)
        versions += [source.read_bytes()] if source.exists() else []
        result, copy = job.wait(None), pair.b.inbox / name / "file"
        if result.code == 0:
            assert any(copy.read_bytes() == version for version in versions), name
        else:
            assert result.code == 1 and list(errors(result.json)) == [f"{name}/file"]
            assert not copy.exists()
        assert (pair.b.inbox / name / "other").exists()


def test_a_hard_link_keeps_its_bytes_when_its_twin_is_saved_anew(pair):
    first = make_file(pair.a.files / "first", 8 * MiB, 1)
    os.link(first, pair.a.files / "second")
    job = start_send(pair.a, "first", "second", "--limit", "12M")
    carried(pair.wire, 2 * MiB, job)
    with first.open("rb") as old:
        make_file(pair.a.files / "draft", 8 * MiB, 2).rename(first)
        os.utime(old.fileno())
    failed = errors(job.wait(None).json)
    if "second" in failed:
        assert not (pair.b.inbox / "second").exists()
    else:
        assert_same(pair.a.files / "second", pair.b.inbox / "second")


def test_a_part_that_was_swapped_for_a_copy_does_not_get_the_name(pair):
    source = make_file(pair.a.files / "film", 12 * MiB)
    job = start_send(pair.a, source, "--limit", "12M")
    carried(pair.wire, 3 * MiB, job)
    [part] = temporaries(pair.b.inbox)
    shutil.copy(part, pair.b.inbox / "copy").rename(part)
    if job.wait(None).code == 0:
        assert_same(source, pair.b.inbox / "film")
    else:
        assert not (pair.b.inbox / "film").exists()


def test_a_destination_folder_swapped_for_a_link_is_not_followed(pair):
    outside = make_tree(pair.lab.folder / "outside", {"precious": "x"})
    before = snapshot(outside)
    for n in range(100):
        make_file(pair.a.files / f"t/d/{n}", 30 * KiB, n)
    make_file(pair.a.files / "t/d/large", 3 * MiB)
    job = start_send(pair.a, "t", "--limit", "4M")
    wait_for(lambda: list(pair.b.inbox.glob("t/d/*")), "the first file")
    (pair.b.inbox / "t/d").rename(pair.b.inbox / "moved")
    (pair.b.inbox / "t/d").symlink_to(outside)
    job.wait(1)
    assert snapshot(outside) == before


def test_a_full_disk_stops_the_job_which_resumes_after_a_clean_up(make_pair):
    pair = make_pair("ethernet", up=False)
    inbox = pair.b.host.tmpfs(pair.b.inbox, "24m")
    pair.up()
    make_tree(inbox, {"film": "the old one"})
    source = make_file(pair.a.files / "film", 20 * MiB)
    job = start_send(pair.a, source, "--overwrite", "--limit", "16M")
    carried(pair.wire, 8 * MiB, job)
    with pytest.raises(OSError), (inbox / "clutter").open("wb") as clutter:
        clutter.write(bytes(24 * MiB))
    result = job.wait(None, timeout=20)
    if result.code:  # else its room had been reserved
        assert result.code == 1 and "No space left" in result.text
        wait_for(lambda: "No space left" in pair.b.logs(), "the receiver to say so")
        assert (inbox / "film").read_text() == "the old one"
    (inbox / "clutter").unlink()
    assert send(pair.a, source, "--overwrite")["wire_bytes"] < 16 * MiB
    assert_same(source, inbox / "film")


def test_a_tree_too_large_for_the_disk_leaves_only_whole_files(make_pair):
    pair = make_pair("ethernet", up=False)
    inbox = pair.b.host.tmpfs(pair.b.inbox, "1m")
    pair.up()
    for n in range(100):
        make_file(pair.a.files / f"t/{n}", 30 * KiB, n)
    assert "No space left" in pair.a.run("send", "t", "nas:", code=1, timeout=20).err
    wait_for(lambda: "No space left" in pair.b.logs(), "the receiver to say so")
    for copy in inbox.glob("t/[0-9]*"):
        assert_same(pair.a.files / "t" / copy.name, copy)
    pair.b.host.run("mount", "-o", "remount,size=8m", "--options-mode", "ignore", pair.b.inbox)
    send(pair.a, "t")
    assert_same(pair.a.files / "t", inbox / "t")


@pytest.mark.parametrize("size", [KiB, 4 * MiB])
@pytest.mark.parametrize("fault, words", [("QUOTA", "quota"), ("BAD_SYNC", "Input/output error")])
def test_a_file_that_is_not_safe_on_disk_gets_no_name(make_pair, shim, fault, words, size):
    pair = make_pair("ethernet", up=False)
    switch = pair.lab.folder / "switch"
    shim(pair.b, pair.b.inbox, **{fault: switch})
    pair.up()
    source = make_file(pair.a.files / "x", size)
    switch.touch()
    assert words in pair.a.run("send", source, "nas:", code=1, timeout=20).err
    wait_for(lambda: words in pair.b.logs(), "the receiver to say so")
    assert not (pair.b.inbox / "x").exists()
    switch.unlink()
    send(pair.a, source)
    assert_same(source, pair.b.inbox / "x")


@pytest.mark.parametrize("inbox", ["volume", "volume/inbox"])
def test_nothing_is_written_in_place_of_a_missing_volume(make_pair, inbox):
    pair = make_pair("ethernet", up=False)
    volume = pair.b.files / "volume"
    pair.b.configure(f"[node]\ninbox = {pair.b.files / inbox}")
    (pair.b.host.tmpfs(volume) / "inbox").mkdir()
    pair.up()
    make_tree(pair.a.files, {"x": "x"})
    send(pair.a, "x")
    wait_idle(pair.b)
    pair.b.host.run("umount", volume)
    assert "mounted" in pair.a.run("send", "x", "nas:", code=1).err
    pair.b.down()
    pair.b.up()
    assert "mounted" in pair.a.run("send", "x", "nas:", code=1).err
    [record] = (pair.b.home / "state").glob("volume-*")
    record.write_text("2\n/")
    assert "later release" in pair.a.run("send", "x", "nas:", code=1).err
    assert not os.listdir(volume)
