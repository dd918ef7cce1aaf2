"""`send --command`: the output gets its name only if the command exits 0."""

import os
import signal

import pytest

from netlab import wait_for
from sending import wait_idle
from trees import make_tree


def send_command(node, line, *flags, name="db", **options):
    return node.run("send", "--name", name, "--command", line, "nas:", *flags, **options)


def test_the_output_arrives_only_after_exit_0(pair):
    desk, nas = pair.a, pair.b
    sent = send_command(desk, "cat; echo chatter >&2; head -c 3000000 /dev/zero", input="in")
    assert (nas.inbox / "db").read_bytes() == b"in" + bytes(3000000)
    assert sent.err == "chatter\n" and "to nas, inbox/db in" in sent.out
    send_command(desk, "true", name="empty",
                 preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert (nas.inbox / "empty").read_bytes() == b""


def test_a_command_that_fails_leaves_the_old_version(pair):
    desk, nas = pair.a, pair.b
    make_tree(nas.inbox, {"db": "good"})
    for line, words in [("false", "status 1"),
                        ("head -c 3000000 /dev/zero; exit 7", "status 7"),
                        ("echo half; kill -9 $$", "signal 9"),
                        ("echo half; exec >&-; sleep 0.5; exit 3", "status 3"),
                        ("no-such-program-here", "status 127")]:
        last = send_command(desk, line, "--overwrite", "--json", code=1).json
        (error,) = last["errors"]
        assert words in error["reason"] and error["cause"] == last["cause"] == "command_failed"
    wait_idle(desk, nas)
    assert [path.name for path in nas.inbox.iterdir()] == ["db"]
    assert (nas.inbox / "db").read_text() == "good"


def test_it_does_not_run_unless_its_output_has_somewhere_to_go(pair):
    desk = pair.a
    assert "db" in send_command(desk, "touch ran", "--dry-run").out
    assert "only source" in send_command(desk, "touch", "ran", "nas:", code=2).err
    assert "--name" in desk.run("send", "--command", "touch ran", "nas:", code=2).err
    assert "empty" in send_command(desk, " ", code=2).err
    pair.b.run("peer", "remove", "desk")
    send_command(desk, "touch ran", code=4)
    assert not (desk.files / "ran").exists() and not list(pair.b.inbox.iterdir())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_an_interrupted_job_names_nothing_even_if_the_command_then_exits_0(pair, how):
    line = "trap 'exit 0' INT TERM; echo half; touch ran; while sleep 0.1; do :; done"
    sending = pair.a.start("send", "--name", "db", "--command", line, "nas:", process_group=0)
    try:
        wait_for((pair.a.files / "ran").exists, "the command to run")
    finally:
        os.killpg(sending.pid, how)
    sending.wait(1 if how == signal.SIGINT else -how)
    wait_idle(pair.a, pair.b)
    assert not (pair.b.inbox / "db").exists()
