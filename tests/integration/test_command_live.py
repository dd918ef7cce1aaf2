"""The command line against running nodes: pairing, exit codes, and what a job shows."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios

import pytest

from netlab import wait_for
from trees import MiB, assert_same, make_file, make_tree

SLOW_MBIT = 16
BIG = 40 * MiB  # 20 s on the slow wire, so that a busy machine does not outrun a test


def start_slow_send(pair, *flags):
    """Returns once some of the file has arrived."""
    source = make_file(pair.a.files / "big", BIG)
    pair.wire.shape(SLOW_MBIT)
    sending = pair.a.start("send", "big", "nas:", "--streams", "1", *flags)
    wait_for(lambda: any(job["bytes_done"] for job in pair.a.json("jobs")["jobs"]), "progress")
    return source, sending


def test_an_invitation_pairs_both_ways_once(lab):
    hosts = lab.host("desk"), lab.host("nas")
    lab.wire(*hosts)
    desk, nas = (lab.node(host).up() for host in hosts)
    invitation = nas.run("invite").out
    assert invitation.count("\n") == 1
    assert "cut short" in desk.run("join", input=invitation[:-20], code=2).err
    assert "own" in nas.run("join", input=invitation, code=2).err
    assert invitation.strip() not in desk.run("join", invitation, code=2).err

    wrapped = f"\n {invitation[:70]}\n{invitation[70:]}"
    assert "Paired with nas" in desk.run("join", input=wrapped).out
    for sender, receiver in (desk, nas), (nas, desk):
        source = make_file(sender.files / "hello", 100)
        sender.run("send", "hello", f"{receiver.name}:")
        assert_same(source, receiver.inbox / "hello")
    nas.run("peer", "remove", "desk")
    desk.run("join", input=invitation, code=4)


def test_exit_codes_tell_the_kinds_of_failure_apart(pair):
    desk, nas = pair.a, pair.b
    make_file(desk.files / "x", 10)
    shown = desk.run("route", "NAS:").out
    assert "Route to nas: ethernet on eth0, TLS" in shown
    assert re.search(r"^\* +lan +ethernet +eth0 .* ms +chosen$", shown, re.M)
    assert "did you mean 'nas'" in desk.run("send", "x", "nsa:", code=2).err

    last = desk.json("send", "missing", "x", "nas:", code=1)
    assert not last["ok"] and not (nas.inbox / "x").exists()
    assert ["missing" in error["path"] for error in last["errors"]] == [True]

    nas.run("peer", "remove", "desk")
    assert desk.json("route", "nas", code=4)["kind"] is None
    assert desk.json("send", "x", "nas:", code=4)["errors"]
    nas.trust(desk)
    desk.run("send", "x", "nas:")

    nas.down()
    assert "No route to nas" in desk.run("route", "nas", code=3).out
    assert desk.json("send", "x", "nas:", code=3)["errors"]


def test_sources_arrive_under_their_real_names(pair):
    desk, nas = pair.a, pair.b
    make_tree(desk.files, {"film/reel/a": "a", "take:1": "b", "-x": "c"})
    (desk.files / "link").symlink_to("film")
    desk.run("send", ".", "nas:dot", cwd=desk.files / "film")
    desk.run("send", "..", "nas:dots", cwd=desk.files / "film/reel")
    desk.run("send", "link/", "nas:slash")
    for folder in "dot", "dots", "slash":
        assert_same(desk.files / "film", nas.inbox / folder / "film")
    assert desk.run("send", "--quiet", "--", "link", "take:1", "-x", "nas:").text == ""
    for name in "link", "take:1", "-x":
        assert_same(desk.files / name, nas.inbox / name)


def test_names_are_shown_as_text_and_json_gives_them_back(pair):
    desk, nas = pair.a, pair.b
    name = b"\x1b[2J\xff\n"
    make_tree(desk.files, {name: "ours"})
    assert "\\x1b[2J\\xff\\x0a" in desk.run("send", "--dry-run", name, "nas:").out
    make_tree(nas.inbox, {name: "theirs"})
    failed = desk.run("send", name, "nas:", code=1)
    assert "\\x1b[2J\\xff\\x0a: " in failed.err and "\x1b" not in failed.text
    assert "1 FAILED" in failed.out
    assert desk.json("send", name, "nas:", code=1)["errors"][0]["path"] == "\x1b[2J\\xff\n"


def test_ls_and_get_read_a_share(pair):
    desk, nas = pair.a, pair.b
    film = make_tree(nas.files / "film", {"c": "ccc", "a/x": "x", "b\x1b": ""})
    (film / "d").symlink_to("c")
    assert "shares nothing" in desk.run("ls", "nas:").err
    nas.configure(f"[shares]\nfilm = {film}")
    nas.reload()
    assert desk.run("ls", "nas:").out.endswith(" film/\n")
    lines = desk.run("ls", "nas:film").out.splitlines()
    assert [line[42:] for line in lines] == ["a/", "b\\x1b", "c", "d -> c"]
    *entries, last = desk.run("ls", "nas:film", "--json").lines
    assert last == {"ok": True, "entries": 4}
    assert (entries[2]["path"], entries[2]["type"], entries[2]["size"]) == ("c", "file", 3)
    assert "nothing" in desk.run("ls", "nas:film/nothing", code=1).err

    assert desk.run("get", "nas:film/a", "new").out.startswith("Got 1 file")
    assert_same(film / "a", desk.files / "new/a")
    piped = desk.run("get", "nas:film/c", "-", "--json")
    assert piped.out == "ccc" and json.loads(piped.err.splitlines()[-1])["bytes"] == 3


def test_a_terminal_gets_a_bar_that_fits_and_is_erased(pair):
    make_file(pair.a.files / "big", 8 * MiB)
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 60, 0, 0))
    sending = pair.a.start("send", "big", "nas:", "--limit", "6M", stderr=theirs,
                           env={"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    # Reading fails once the command has closed the terminal.
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while select.select([terminal], [], [], 30)[0]:
            shown += terminal.read(4096)
    frames = shown.decode().replace("\x1b[K", "").split("\r")
    assert any(re.fullmatch(r"\[=+> *\] +\d+%.*iB/s +\d+ s left +ethernet", f) for f in frames)
    assert max(map(len, frames)) < 60 and frames[-1] == ""
    assert re.fullmatch(r"Sent 1 file \(8.0 MiB\) to nas, inbox/big in .*/s\n"
                        r"  ethernet \(eth0, TLS, \d streams?\): .*, limited by --limit\n",
                        sending.wait().out)


def test_ctrl_c_says_how_to_resume(pair):
    source, sending = start_slow_send(pair)
    sending.signal(signal.SIGINT)
    stopped = sending.wait(1)
    assert "same command again to resume" in stopped.err and "\r" not in stopped.text
    wait_for(lambda: "inbox/big" in pair.b.run("partials").out, "the partial file")
    pair.wire.shape(None)
    assert pair.a.json("send", "big", "nas:")["wire_bytes"] < BIG
    assert_same(source, pair.b.inbox / "big")


def test_ctrl_c_is_not_taken_for_the_end_of_a_pipe(pair):
    feeder = subprocess.Popen(["sh", "-c", "head -c 2000000 /dev/zero; exec sleep 60"],
                              stdout=subprocess.PIPE, process_group=0)
    with feeder:
        sending = pair.a.start("send", "-", "--name", "dump", "nas:", stdin=feeder.stdout,
                               process_group=feeder.pid)
        try:
            wait_for(lambda: any(job["bytes_done"] for job in pair.a.json("jobs")["jobs"]))
        finally:
            os.killpg(feeder.pid, signal.SIGINT)
        sending.wait(1)
    wait_for(lambda: not pair.b.json("jobs")["jobs"], "the receiver to end the job")
    assert not (pair.b.inbox / "dump").exists()


def test_the_receiver_can_see_and_cancel_a_job(pair):
    _, sending = start_slow_send(pair)
    job = re.search(r"^(\w+) +send +from desk +running", pair.b.run("jobs").out, re.M)[1]
    pair.b.run("cancel", job[:6])
    assert "cancelled" in sending.wait(1).err
    wait_for(lambda: "Removed 1 partial" in pair.b.run("partials", "--clear").out, "clearing")
    assert not list(pair.b.inbox.iterdir())
    assert job in pair.a.run("jobs", "--all").out


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_job_outlives_transfer_and_counts_all_its_bytes(pair, how):
    source, sending = start_slow_send(pair, "--json")
    wait_for(lambda: '"progress"' in sending.so_far().out, "a progress line")
    pair.a.kill("transfer", how)
    pair.wire.shape(None)
    *events, last = sending.wait().lines
    assert {"progress", "restart"} <= {line["event"] for line in events}
    assert last["ok"] and last["errors"] == []
    assert {line["id"] for line in events if line["event"] == "progress"} == {last["id"]}
    assert [route["bytes"] for route in last["routes"]] == [last["wire_bytes"]]
    assert_same(source, pair.b.inbox / "big")


def test_a_pipe_fails_when_transfer_dies(pair):
    sending = pair.a.start("send", "-", "--name", "dump", "nas:", stdin=subprocess.PIPE)
    with sending.process.stdin:
        wait_for(lambda: any(job["state"] == "running" for job in pair.a.json("jobs")["jobs"]))
        pair.a.kill("transfer")
        assert "cannot be rewound" in sending.wait(1).err
    assert not (pair.b.inbox / "dump").exists()


def test_a_job_does_not_wait_for_a_stack_that_was_stopped(pair):
    _, sending = start_slow_send(pair)
    pair.a.down()
    assert "resume" in sending.wait(1, timeout=15).err


def test_a_node_that_runs_another_release_is_given_no_job(lab):
    node = lab.node(lab.host("desk")).up()
    make_file(node.files / "x", 9)
    release = node.run("--version").out.split()[-1].encode()
    program = (node.programs / "fourwire").read_bytes()
    other = node.files / "fourwire"
    other.write_bytes(program.replace(release + b"\0", b"9" * len(release) + b"\0"))
    other.chmod(0o755)
    for options in ([], ["--detach"]):
        said = node.run("send", "x", "./copy", *options, program=str(other), code=1).err
        assert f"still runs {release.decode()}; restart it" in said
    assert not (node.files / "copy").exists()


def test_a_peers_inbox_and_trash_are_said_to_be_out_of_reach(pair):
    assert "can only send to an inbox" in pair.a.run("get", "nas:inbox/x", ".", code=1).err
    assert "run this on nas" in pair.a.run("trash", "restore", "nas:pool/x", code=2).err
