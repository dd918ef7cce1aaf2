"""Sources that misreport themselves, are in use, or are named in unusual ways."""

import fcntl
import mmap
import os
import signal
import stat
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from netlab import wait_for
from netlab.machine import build_library
from netlab.node import PORTABLE
from sending import carried, errors, send, start_send, wait_idle
from trees import KiB, MiB, assert_same, make_file, make_tree, temporaries


@pytest.fixture
def odd_source(make_pair, tmp_path):
    """odd_source(SIZE=1) gives a pair whose `a` has the faults of source_shim.c in its files."""
    def make(**settings):
        pair = make_pair("ethernet", up=False)
        library = build_library(Path(__file__).with_name("source_shim.c"), tmp_path)
        pair.a.env.update({f"SOURCE_{name}": str(value) for name, value in settings.items()},
                          LD_PRELOAD=str(library), SOURCE_DISK=str(pair.a.files))
        pair.up()
        return pair
    return make


def share(node, path, name="share"):
    node.configure(f"[share {name}]\npath = {path}")
    node.reload()


def names(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())


def test_files_in_proc_and_sys_arrive_whole(pair):
    paths = ["/proc/version", "/sys/class/net/lo/address"]
    send(pair.a, *paths)
    for path in paths:
        assert (pair.b.inbox / Path(path).name).read_text() == pair.a.host.run("cat", path).stdout
    assert send(pair.a, *paths)["skipped"] == 2
    copy = pair.b.inbox / "version"
    before = copy.stat()
    copy.chmod(0o644)
    copy.write_bytes(b"x" * before.st_size)
    os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
    send(pair.a, *paths, code=1)
    send(pair.a, *paths, "--overwrite")
    assert copy.read_bytes() == Path("/proc/version").read_bytes()


@pytest.mark.parametrize("size", [0, 4096, 300 * KiB])
def test_a_file_is_read_to_its_real_end(odd_source, size):
    pair = odd_source(SIZE=size)
    tree = pair.a.files / "t"
    for real in (0, 10, 5000, 700 * KiB):
        make_file(tree / str(real), real)
    send(pair.a, tree)
    assert_same(tree, pair.b.inbox / "t")
    assert send(pair.a, tree)["skipped"] == 4
    share(pair.a, tree)
    for name in ("10", str(700 * KiB)):
        assert pair.b.run("get", f"desk:share/{name}", "-").data == (tree / name).read_bytes()


def test_holes_are_read_where_they_may_be_false(odd_source):
    pair = odd_source(FALSE_HOLES=1)
    image = make_file(pair.a.files / "image", MiB)
    with image.open("r+b") as file:
        file.seek(64 * MiB)
        file.write(b"end")
    before = pair.wire.bytes()
    send(pair.a, image, "--limit", "4M", timeout=10)
    assert pair.wire.bytes() - before < 2 * MiB
    assert_same(image, pair.b.inbox / "image")
    assert (pair.b.inbox / "image").stat().st_blocks * 512 < 2 * MiB


def test_attributes_that_cannot_be_listed_are_a_warning(odd_source):
    pair = odd_source(NO_LIST=1)
    tree = make_tree(pair.a.files / "t", {"d/small": "x", "large": b"y" * MiB})
    assert "attributes" in pair.a.run("send", tree, "nas:").err
    assert_same(tree, pair.b.inbox / "t")


@contextmanager
def mapped(path):
    """A mapping whose pages are all dirty, so that writing to it moves none of the file's times."""
    with path.open("r+b") as file:
        memory = mmap.mmap(file.fileno(), 0)
    with memory:
        memory[:] = memory[:]
        yield memory


def test_a_large_file_that_is_written_through_a_mapping_is_not_torn(pair):
    source = make_file(pair.a.files / "db", 8 * MiB)
    with mapped(source) as memory:
        job = start_send(pair.a, source, "--limit", "8M")
        carried(pair.wire, 2 * MiB, job)
        memory[:4] = memory[-4:] = b"next"
        job.wait()
        assert (pair.b.inbox / "db").read_bytes() == source.read_bytes()
        memory[:4] = b"last"
        # Without leases, nothing but its contents tells that the file has changed.
        send(pair.a, source, "--overwrite", *["--checksum"] * PORTABLE)
    assert (pair.b.inbox / "db").read_bytes() == source.read_bytes()


@pytest.mark.linux_only("only a lease tells that a file has a writer to wait for")
def test_a_small_file_that_never_stops_changing_fails(pair):
    source = make_file(pair.a.files / "db", 64 * KiB)
    stop = threading.Event()
    with mapped(source) as memory:
        def count():
            while not stop.is_set():
                memory[:8] = os.urandom(8)
        writer = threading.Thread(target=count)
        writer.start()
        try:
            summary = send(pair.a, source, code=1)
        finally:
            stop.set()
            writer.join()
        assert "changed" in errors(summary)["db"]
        send(pair.a, source)


@pytest.mark.parametrize("still_open", [False, True])
def test_a_resumed_part_is_not_mixed_with_what_a_mapping_wrote_since(pair, still_open):
    source = make_file(pair.a.files / "db", 16 * MiB)
    with mapped(source) as memory:
        job = start_send(pair.a, source, "--limit", "8M")
        carried(pair.wire, 4 * MiB, job)
        job.signal(signal.SIGINT)
        job.wait(None)
        wait_idle(pair.a, pair.b)
        assert temporaries(pair.b.inbox)
        memory[:4] = memory[-4:] = b"next"
        if not still_open:
            memory.close()
        send(pair.a, source)
    assert (pair.b.inbox / "db").read_bytes() == source.read_bytes()


def test_a_leased_source_is_waited_for(pair):
    tree = make_tree(pair.a.files / "t", {"small": "x", "large": b"y" * MiB})
    before = signal.signal(signal.SIGIO, signal.SIG_IGN)
    try:
        with (tree / "small").open("r+b") as small, (tree / "large").open("r+b") as large:
            for file in (small, large):
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            job = start_send(pair.a, tree)
            wait_for(lambda: any("lease" in shown["reason"]
                                 for shown in pair.a.call("transfer", "state")["jobs"]),
                     "the job to say what it waits for")
    finally:
        signal.signal(signal.SIGIO, before)
    job.wait()
    assert_same(tree, pair.b.inbox / "t")


def test_a_sender_needs_few_descriptors(make_pair):
    pair = make_pair("ethernet", up=False)
    pair.a.wrapper = ["prlimit", "--nofile=128:128"]
    pair.up()
    tree = make_tree(pair.a.files / "t", {"d/" * depth + name: "x" for depth in (20, 200)
                                          for name in ("f", "side/f", "other/f")})
    for n in range(150):
        make_file(tree / f"{n}", 257 * KiB, n)
    send(pair.a, tree)
    assert_same(tree, pair.b.inbox / "t")


def test_a_source_that_is_named_twice_is_sent_once(pair):
    tree = make_tree(pair.a.files / "t", {"f": "x"})
    (pair.a.files / "here").symlink_to(".")
    assert send(pair.a, "t", "t", tree, "./t/", "here/t", "t/../t")["files"] == 1
    assert_same(tree, pair.b.inbox / "t")


def test_a_copy_gives_nobody_more_than_an_acl_did(pair):
    tree = make_tree(pair.a.files / "t", {"small": "x", "large": b"y" * MiB, "d/denied": "z"})
    me = os.getuid() + 1234
    rows = [("small", 0o600, f"u:{me}:rw", 0o600), ("large", 0o640, f"g:{me}:rw", 0o640),
            ("d/denied", 0o644, f"u:{me}:-", 0o600), ("d", 0o700, f"u:{me}:rwx", 0o700)]
    for name, mode, entry, _ in rows:
        (tree / name).chmod(mode)
        subprocess.run(["setfacl", "-m", entry, tree / name], check=True)
    for flags in ([], ["--overwrite"]):
        assert pair.a.run("send", tree, "nas:", *flags).err.count("ACLs") == 1
        for name, _, _, mode in rows:
            assert stat.S_IMODE((pair.b.inbox / "t" / name).stat().st_mode) == mode, name
        (pair.b.inbox / "t/small").chmod(0o660)  # for --overwrite to narrow again


def test_exclude_leaves_out_what_the_user_meant(pair):
    files = ["d/f", "x/f", "y/x/f", "y/z/é.o"]
    tree = make_tree(pair.a.files / "up/d", dict.fromkeys(files, "x"))
    (pair.a.files / "link").symlink_to("up")
    share(pair.a, tree.parent)
    rows = [("/d", "d/f"), ("/x", "x/f"), ("./x", "x/f"), ("./up/d/x", "x/f"), ("up/d/x/", "x/f"),
            (f"{tree}/x", "x/f"), (f"{pair.a.files}/link/d/x", "x/f"), ("y/**/?.o", "y/z/é.o")]
    for n, (glob, left_out) in enumerate(rows):
        pair.a.run("send", "up/d", f"nas:{n}", "--exclude", glob)
        assert names(pair.b.inbox / f"{n}/d") == [f for f in files if f != left_out], glob
    for n, glob in enumerate(["/x", "./x", "share/d/x", f"{tree}/x"]):
        pair.b.run("get", "desk:share/d", str(n), "--exclude", glob)
        assert names(pair.b.files / f"{n}/d") == [f for f in files if f != "x/f"], glob


def test_a_folder_that_cannot_be_made_gives_one_error(pair):
    tree = make_tree(pair.a.files / "t", {"ok": "x", "d/a": "x", "d/e/b": "x", "d/c": b"y" * MiB})
    make_tree(pair.b.inbox / "t", {"d": "a file"})
    [error] = send(pair.a, tree, code=1)["errors"]
    assert (error["path"], error["cause"]) == ("t/d", "wrong_type")
    assert (pair.b.inbox / "t/ok").exists()
