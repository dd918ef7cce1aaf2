"""A receipt destroys nothing, and lists only what is at the destination."""

import os
import signal

import pytest

from sending import carried, send, start_send
from trees import MiB, edit, make_file, make_tree, temporaries


def listed(receipt):
    return sorted(line.split("  ", 1)[1] for line in receipt.read_text().splitlines())


def share(pair):
    pair.b.configure(f"[share share]\npath = {pair.b.files}")
    pair.b.reload()


def test_only_a_receipt_is_replaced(pair):
    files = make_tree(pair.a.files, {"a.mov": b"\0clip", "b.mov": "clip", "d/f": "",
                                     "notes": "0" * 32 + "  film\nand more\n",
                                     "MD5SUMS": "0" * 32 + "  film\n"})
    (files / "link").symlink_to("a.mov")
    os.mkfifo(files / "fifo")
    share(pair)
    for name in ("a.mov", "notes", "MD5SUMS", "link", "d", "fifo"):
        assert "not a receipt" in pair.a.run("send", "--receipt", name, "b.mov", "nas:", code=2).err
    pair.a.run("send", "-n", "--receipt", "a.mov", "b.mov", "nas:", code=2)
    pair.a.run("get", "--receipt", "a.mov", "nas:share", "got", code=2)
    assert (files / "a.mov").read_bytes() == b"\0clip"
    assert not (pair.b.inbox / "b.mov").exists() and not (files / "got").exists()


def test_an_earlier_receipt_outlives_a_job_that_fails(pair):
    files = make_tree(pair.a.files, {"a": "1", "b": "2"})
    receipt = files / "receipt"
    send(pair.a, "a", "--receipt", receipt)
    earlier = receipt.read_text()
    job = start_send(pair.a, make_file(files / "film", 32 * MiB), "--limit", "4M",
                     "--receipt", receipt)
    carried(pair.wire, MiB, job)
    assert receipt.read_text() == earlier
    job.signal(signal.SIGINT)
    job.wait(None)
    (files / "a").write_text("other")
    send(pair.a, "a", "--receipt", receipt, code=1)
    send(pair.a, "b", "--receipt", receipt, "--dry-run")
    assert receipt.read_text() == earlier
    send(pair.a, "a", "b", "--receipt", receipt, code=1)
    assert listed(receipt) == ["b"] and (files / "receipt.1").read_text() == earlier
    send(pair.a, "b", "film", "--receipt", receipt)
    pair.b.host.run("xxhsum", "-c", "--strict", receipt, cwd=pair.b.inbox)
    assert listed(receipt) == ["b", "film"] and not temporaries(files)


@pytest.mark.parametrize("action", ["send", "get"])
def test_a_receipt_lists_only_what_was_compared(pair, action):
    share(pair)
    source = pair.a.files if action == "send" else pair.b.files
    copy = pair.b.inbox if action == "send" else pair.a.files
    tree = make_tree(source / "t", {"same": "x", "small": "some", "large": b"y" * MiB})
    os.link(tree / "same", tree / "twin")
    (tree / "link").symlink_to("same")
    words = ["send", "t", "nas:"] if action == "send" else ["get", "nas:share/t", "."]
    pair.a.run(*words)
    for name in ("small", "large"):
        edit(copy / "t" / name, 0, keep_time=True)
    receipt = pair.a.files / "receipt"
    pair.a.run(*words, "--receipt", receipt, code=1)
    assert listed(receipt) == ["t/same", "t/twin"]
    pair.a.run(*words, "--receipt", receipt, "--overwrite")
    assert len(listed(receipt)) == 4
    for folder in (source, copy):
        pair.b.host.run("xxhsum", "-c", "--strict", receipt, cwd=folder)


def test_a_receipt_is_for_the_bytes_that_were_sent(pair):
    send(pair.a, "/proc/uptime", "--receipt", "receipt")
    assert (pair.b.inbox / "uptime").read_text()
    pair.b.host.run("xxhsum", "-c", "--strict", pair.a.files / "receipt", cwd=pair.b.inbox)
