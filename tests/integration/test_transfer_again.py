"""Running a command again: skipping, overwriting and resuming."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from netlab import wait_for
from netlab.node import PORTABLE
from rawpeer import digest
from sending import carried, errors, send, start_send, wait_idle
from trees import KiB, MiB, assert_same, edit, make_file, make_tree, temporaries


def mixed_tree(node):
    for name, size in ("small", 50 * KiB), ("d/medium", 700 * KiB), ("d/large", 5 * MiB):
        make_file(node.files / "t" / name, size)
    return node.files / "t"


def inodes(root):
    return {path: path.stat().st_ino for path in root.rglob("*")}


@pytest.mark.parametrize("flags", [[], ["--overwrite"], ["--checksum"]])
def test_an_unchanged_tree_is_skipped(pair, flags):
    tree = mixed_tree(pair.a)
    first, before = send(pair.a, tree), inodes(pair.b.inbox)
    second = send(pair.a, tree, *flags)
    assert second["wire_bytes"] < 40 * KiB and second["bytes"] == first["bytes"]
    assert inodes(pair.b.inbox) == before
    assert_same(tree, pair.b.inbox / "t")


def test_an_unchanged_tree_is_skipped_on_two_second_timestamps(make_pair, shim):
    pair = make_pair("ethernet", up=False)
    shim(pair.b, pair.b.inbox, COARSE=1)
    pair.up()
    tree = mixed_tree(pair.a)
    os.utime(tree / "small", (0, 1001.9))
    send(pair.a, tree)
    assert (pair.b.inbox / "t/small").stat().st_mtime == 1000
    assert send(pair.a, tree)["wire_bytes"] < 40 * KiB


def test_an_edit_within_the_same_second_is_not_skipped(pair):
    source = make_file(pair.a.files / "x", KiB)
    os.utime(source, (0, 1000.25))
    send(pair.a, source)
    edit(source, 0)
    os.utime(source, (0, 1000.75))
    send(pair.a, source, "--overwrite")
    assert_same(source, pair.b.inbox / "x")


def test_the_same_content_with_another_time_is_no_conflict(pair):
    tree = mixed_tree(pair.a)
    send(pair.a, tree)
    for name in "small", "d/large":
        os.utime(tree / name, (0, 1e9))
    assert send(pair.a, tree)["wire_bytes"] < 40 * KiB


def test_a_file_that_differs_is_replaced_only_when_asked_and_atomically(pair):
    tree = mixed_tree(pair.a)
    old = make_tree(pair.b.inbox / "t", {"small": "old", "d/large": "old"})
    failed = errors(send(pair.a, tree, code=1))
    assert set(failed) == {"t/small", "t/d/large"}
    assert all("--overwrite" in reason for reason in failed.values())
    assert_same(tree / "d/medium", old / "d/medium")
    with (old / "small").open() as small, (old / "d/large").open() as large:
        job = start_send(pair.a, tree, "--overwrite", "--limit", "5M")
        carried(pair.wire, 2 * MiB, job)
        assert (old / "d/large").read_text() == "old"
        job.wait()
        assert small.read() == large.read() == "old"
    assert_same(tree, old)


def test_a_file_and_a_folder_do_not_replace_each_other_unasked(pair):
    make_tree(pair.a.files, {"x": "a file", "y/inner": "in a folder"})
    make_tree(pair.b.inbox, {"x/precious": "1", "y": "2"})
    send(pair.a, "x", "y", code=1)
    assert (pair.b.inbox / "y").read_text() == "2"
    send(pair.a, "x", "--overwrite", code=1)
    assert (pair.b.inbox / "x/precious").read_text() == "1"


def test_checksum_finds_a_change_that_size_and_time_hide(pair):
    tree = mixed_tree(pair.a)
    send(pair.a, tree)
    for name in "small", "d/large":
        edit(pair.b.inbox / "t" / name, 40 * KiB, keep_time=True)
    assert send(pair.a, tree)["wire_bytes"] < 40 * KiB
    assert set(errors(send(pair.a, tree, "--checksum", code=1))) == {"t/small", "t/d/large"}
    send(pair.a, tree, "--checksum", "--overwrite")
    assert_same(tree, pair.b.inbox / "t")


def test_only_changed_blocks_cross_the_wire(pair):
    source = make_file(pair.a.files / "image", 48 * MiB)
    send(pair.a, source)
    for change in (lambda: edit(source, 20 * MiB + 5), lambda: os.truncate(source, 47 * MiB + 9),
                   lambda: edit(source, 47 * MiB + 9)):
        change()
        before = pair.wire.bytes()
        send(pair.a, source, "--overwrite")
        assert pair.wire.bytes() - before < 0.05 * 48 * MiB
        assert_same(source, pair.b.inbox / "image")


SIZE = 40 * MiB


def send_most(pair):
    """Returns a file, and its job at 60%."""
    source = make_file(pair.a.files / "film", SIZE)
    job = start_send(pair.a, source, "--limit", "16M")
    carried(pair.wire, SIZE * 6 // 10, job)
    return source, job


def bytes_read(node):
    return int(Path(f"/proc/{node.pid('transfer')}/io").read_text().split()[1])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_command_resumes(pair, number):
    source, job = send_most(pair)
    job.signal(number)
    assert job.wait(None).code != 0
    assert not (pair.b.inbox / "film").exists()
    before = [bytes_read(node) for node in (pair.a, pair.b)]
    assert send(pair.a, source)["wire_bytes"] < SIZE * 0.55
    if not PORTABLE:  # which cannot rule out a writer, and so reads all of the source
        assert all(bytes_read(node) - was < SIZE * 0.9
                   for node, was in zip((pair.a, pair.b), before))
    assert_same(source, pair.b.inbox / "film")
    assert not temporaries(pair.b.inbox)


@pytest.mark.parametrize("end", ["a", "b"])
def test_a_job_resumes_after_either_machine_loses_power(pair, end):
    source = make_file(pair.a.files / "film", SIZE)
    job = start_send(pair.a, source, "--limit", "8M")
    carried(pair.wire, SIZE * 6 // 10, job)
    getattr(pair, end).crash()
    job.signal(signal.SIGKILL)
    assert not (pair.b.inbox / "film").exists()
    getattr(pair, end).up()
    assert send(pair.a, source)["wire_bytes"] < SIZE * 0.85  # what was not yet synced comes again
    assert_same(source, pair.b.inbox / "film")
    assert not temporaries(pair.b.inbox)


@pytest.mark.parametrize("spoil", [
    lambda source, part: edit(source, 5),
    lambda source, part: edit(source, 5, keep_time=True),
    lambda source, part: os.truncate(source, 3 * MiB),
    lambda source, part: part.unlink(),
    lambda source, part: os.truncate(part, MiB),
], ids=["source edited", "source edited, time kept", "source cut", "part deleted", "part cut"])
def test_a_part_is_not_trusted_once_it_or_its_source_has_changed(pair, spoil):
    source = make_file(pair.a.files / "film", 12 * MiB)
    job = start_send(pair.a, source, "--limit", "12M")
    carried(pair.wire, 7 * MiB, job)
    job.signal(signal.SIGKILL)
    wait_idle(pair.a, pair.b)
    [part] = temporaries(pair.b.inbox)
    spoil(source, part)
    send(pair.a, source)
    assert_same(source, pair.b.inbox / "film")
    assert not temporaries(pair.b.inbox)


def spoil_digests(pair, part):
    [log] = (pair.b.home / "state/journal").glob("*.digests")
    os.truncate(log, log.stat().st_size // 2)


@pytest.mark.parametrize("spoil, resent", [
    (lambda pair, part: edit(part, 3 * MiB + 5, b"\xff", keep_time=True), MiB),
    (lambda pair, part: edit(part, 9 * MiB // 2), MiB),
    (spoil_digests, 5 * MiB),
], ids=["data", "a hole", "its digests"])
def test_damage_in_a_partial_file_is_found_and_only_that_is_sent_again(pair, spoil, resent):
    source = make_file(pair.a.files / "film", 4 * MiB)
    edit(source, 5 * MiB, make_file(pair.a.files / "rest", 7 * MiB, 1).read_bytes())
    job = start_send(pair.a, source, "--limit", "8M")
    carried(pair.wire, 7 * MiB, job)
    job.signal(signal.SIGINT)
    wait_idle(pair.a, pair.b)
    [part], [partial] = temporaries(pair.b.inbox), pair.b.json("partials")["partials"]
    spoil(pair, part)
    assert send(pair.a, source)["wire_bytes"] < 12 * MiB - partial["have"] + resent
    assert_same(source, pair.b.inbox / "film")
    assert not temporaries(pair.b.inbox) and not os.listdir(pair.b.home / "state/journal")


def test_a_partial_file_that_is_edited_under_a_running_job_is_mended(pair):
    source = make_file(pair.a.files / "film", 8 * MiB)
    job = start_send(pair.a, source, "--limit", "8M")
    carried(pair.wire, 3 * MiB, job)
    pair.wire.unplug()
    [part] = temporaries(pair.b.inbox)
    wait_for(lambda: time.time() - part.stat().st_ctime > 0.2, "the writes to pause")
    edit(part, MiB, keep_time=True)
    pair.wire.plug()
    job.wait()
    assert_same(source, pair.b.inbox / "film")


def abandon_a_file(pair):
    job = start_send(pair.a, make_file(pair.a.files / "film", 16 * MiB), "--limit", "4M")
    carried(pair.wire, 4 * MiB, job)
    assert temporaries(pair.b.inbox)
    job.signal(signal.SIGINT)
    wait_idle(pair.a, pair.b)


def test_partial_files_are_listed_and_cleared(pair):
    abandon_a_file(pair)
    [partial] = pair.b.json("partials")["partials"]
    assert partial["path"].endswith("film") and partial["peer"] == "desk"
    assert 0 < partial["have"] < partial["size"] == 16 * MiB
    assert "film" in pair.b.run("partials").out
    pair.b.run("partials", "--clear")
    assert not temporaries(pair.b.inbox) and not pair.b.json("partials")["partials"]


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_partial_file_goes_once_its_file_is_found_to_be_there(pair, flags):
    film = make_file(pair.a.files / "t" / "film", 16 * MiB)
    job = start_send(pair.a, film.parent, "--limit", "4M")
    carried(pair.wire, 4 * MiB, job)
    job.signal(signal.SIGINT)
    wait_idle(pair.a, pair.b)
    shutil.copy2(film, pair.b.inbox / "t")
    send(pair.a, film.parent, "--dry-run")
    assert temporaries(pair.b.inbox)
    send(pair.a, film.parent, *flags)
    assert not temporaries(pair.b.inbox) and not pair.b.json("partials")["partials"]
    assert_same(film, pair.b.inbox / "t" / "film")


def test_the_partial_file_of_another_version_outlasts_a_job_that_skips_its_name(pair):
    old = make_file(pair.a.files / "old/film", KiB)
    send(pair.a, old)
    new = make_file(pair.a.files / "film", 16 * MiB)
    job = start_send(pair.a, new, "--limit", "4M", "--overwrite")
    carried(pair.wire, 4 * MiB, job)
    job.signal(signal.SIGINT)
    wait_idle(pair.a, pair.b)
    assert send(pair.a, old)["skipped"] == 1
    assert temporaries(pair.b.inbox)


def test_what_a_killed_job_left_beside_a_whole_file_goes_with_the_next_run(pair):
    small = make_file(pair.a.files / "t/small", KiB)
    send(pair.a, small.parent)
    left = pair.b.inbox / f"t/.fourwire-{digest(b'small').hex()}.part"
    left.touch()
    send(pair.a, small.parent)
    assert left.exists(), "it may be another node's"
    job = start_send(pair.a, make_file(pair.a.files / "film", 16 * MiB), "--limit", "4M")
    carried(pair.wire, MiB, job)
    pair.b.crash()
    job.signal(signal.SIGKILL)
    pair.b.up()
    send(pair.a, small.parent)
    assert not left.exists()


def test_partial_files_expire(make_pair):
    pair = make_pair("ethernet", b_config="[node]\nkeep_partials = 2s")
    abandon_a_file(pair)
    wait_for(lambda: not temporaries(pair.b.inbox), "the partial file to expire")
    assert not pair.b.json("partials")["partials"]


def test_a_partial_file_is_found_however_long_its_absolute_path(pair):
    def left():
        return [name for _, _, names, _ in os.fwalk(pair.b.inbox) for name in names]

    deep = "/".join(["d" * 254] * 16)
    job = pair.a.start("send", make_file(pair.a.files / "film", 16 * MiB), f"nas:{deep}",
                       "--limit", "4M")
    carried(pair.wire, 2 * MiB, job)
    job.signal(signal.SIGINT)
    wait_idle(pair.a, pair.b)
    assert left()
    [partial] = pair.b.json("partials")["partials"]
    assert partial["path"].endswith(f"{deep}/film")
    pair.b.run("partials", "--clear")
    assert not left()


@pytest.mark.parametrize("then", ["resumed", "cleared"])
def test_a_partial_file_in_a_read_only_folder(pair, then):
    tree, copy = make_file(pair.a.files / "t/film", 16 * MiB).parent, pair.b.inbox / "t"
    tree.chmod(0o555)
    job = start_send(pair.a, tree, "--limit", "4M")
    carried(pair.wire, 2 * MiB, job)
    job.signal(signal.SIGINT)
    wait_idle(pair.a, pair.b)
    send(pair.a, tree, "--exclude", "film")
    assert temporaries(copy) and copy.stat().st_mode == tree.stat().st_mode
    if then == "resumed":
        send(pair.a, tree)
        assert_same(tree, copy)
    else:
        pair.b.run("partials", "--clear")
    assert not temporaries(copy) and copy.stat().st_mode == tree.stat().st_mode


@pytest.mark.parametrize("change", [lambda path: path.chmod(0o604),
                                    lambda path: os.utime(path, (0, 1e9))], ids=["mode", "time"])
def test_a_new_mode_or_time_does_not_reach_a_file_s_other_names(pair, change):
    tree, copy, names = mixed_tree(pair.a), pair.b.inbox / "t", ["small", "d/large"]
    for name in names:
        os.link(tree / name, tree / f"{name} twin")
    send(pair.a, tree)
    for name in names:
        shutil.copy2(tree / name, tree / "draft").rename(tree / name)
        change(tree / name)
    assert send(pair.a, tree, "--overwrite")["wire_bytes"] < MiB
    assert_same(tree, copy)


def test_a_file_that_is_edited_while_it_is_compared_is_not_found_equal(make_pair, shim):
    pair = make_pair("ethernet", up=False)
    stall = pair.lab.folder / "stall"
    shim(pair.b, pair.b.inbox, STALL=stall)
    pair.up()
    source, copy = make_file(pair.a.files / "film", 2 * MiB), pair.b.inbox / "film"
    send(pair.a, source)
    os.utime(source, (0, 1e9))
    stall.touch()
    job = start_send(pair.a, source, "--overwrite", "--streams", 1)
    wait_for(lambda: stall.stat().st_size, "the first chunk to have been read")
    edit(copy, 0)
    stall.unlink()
    job.wait()
    assert_same(source, copy)


def test_a_partial_file_whose_digests_are_unusable_starts_over(pair):
    source = make_file(pair.a.files / "film", 4 * MiB)
    job = start_send(pair.a, source, "--limit", "4M", "--compress", "no")
    carried(pair.wire, 2 * MiB, job)
    job.signal(signal.SIGINT)
    wait_idle(pair.a, pair.b)
    [log] = (pair.b.home / "state/journal").glob("*.digests")
    log.write_bytes(b"?" + log.read_bytes()[1:])
    send(pair.a, source)
    assert_same(source, pair.b.inbox / "film")
