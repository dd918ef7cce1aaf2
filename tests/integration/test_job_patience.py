"""A job waits for a late peer, a paused program and its turn, and its calls may be repeated."""

import os
import signal
import time

import handoff
from netlab import wait_for
from sending import running_jobs, wait_idle
from trees import MiB, assert_same, make_file, make_tree


def test_retry_covers_a_peer_that_is_not_yet_up(pair):
    desk, nas = pair.a, pair.b
    source = make_file(desk.files / "x", 100)
    nas.down()
    assert "not answered" not in desk.run("send", "x", "nas:", code=3).err, "a refusal is quick"
    sending = desk.start("send", "x", "nas:", "--retry", "1m")
    wait_for(lambda: "waiting: nas has not answered" in sending.so_far().err, "the reason")
    assert "nas has not answered" in desk.run("jobs").out
    nas.up()
    sending.wait()
    assert_same(source, nas.inbox / "x")
    nas.run("peer", "remove", "desk")
    desk.run("send", "x", "nas:", "--retry", "1h", code=4)


def test_a_job_carries_on_after_its_command_or_transfer_was_paused(pair):
    desk = pair.a
    source = make_file(desk.files / "x", 2 * MiB)
    transfer = desk.pid("transfer")
    # Or the supervisor would replace transfer as hung.
    node = [desk.json("status")["supervisor"]["pid"], transfer]
    paused = desk.start("send", "x", "nas:paused", "--limit", "1M")
    running = desk.start("send", "x", "nas:running", "--limit", "1M")
    wait_for(lambda: len(running_jobs(pair.b)) == 2, "both jobs")
    paused.signal(signal.SIGSTOP)
    for pid in node:
        os.kill(pid, signal.SIGSTOP)
    try:
        starting = desk.start("send", "x", "nas:starting")
        wait_for(lambda: "does not answer" in starting.so_far().err, "a call to time out")
    finally:
        for pid in reversed(node):
            os.kill(pid, signal.SIGCONT)
        paused.signal(signal.SIGCONT)
    for job, folder in (paused, "paused"), (running, "running"), (starting, "starting"):
        job.wait()
        assert_same(source, pair.b.inbox / folder / "x")


def test_start_wait_and_cancel_may_be_repeated(pair):
    desk = pair.a
    make_tree(desk.files, {"x": "x"})
    request = {"id": "abc123", "action": "send", "peer": "nas", "dry_run": True,
               "local": [str(desk.files / "x")]}
    for _ in range(2):
        desk.call("transfer", "start", **request)
    with handoff.connect(desk) as attached:
        handoff.send(attached, {"kind": "attach", "job": "abc123"})
        wait_idle(desk)
        desk.call("transfer", "start", **request)
        first, again = (desk.call("transfer", "wait", id="abc123") for _ in range(2))
        assert [note["path"] for note in first["notes"]] == ["x"]
        assert again["notes"] == first["notes"]
        assert desk.call("transfer", "wait", id="abc123", seen=again["serial"])["notes"] == []
    assert len(desk.json("jobs", "--all")["jobs"]) == 1

    sending = desk.start("send", make_file(desk.files / "big", MiB), "nas:", "--limit", "50K")
    (job,) = wait_for(lambda: running_jobs(desk), "the job")
    desk.run("cancel", job["id"])
    sending.wait(1)
    desk.run("cancel", job["id"])


def test_jobs_past_the_peers_limit_wait_their_turn(pair):
    desk = pair.a
    read, write = os.pipe()
    with open(write), open(read) as gate:
        jobs = [desk.start("send", "-", "--name", f"f{n}", "nas:", stdin=gate) for n in range(80)]
        wait_for(lambda: len(running_jobs(desk)) == 80, "every job", timeout=60)
        assert "earlier jobs" in desk.run("jobs").out
    for job in jobs:
        job.wait()
    assert len(list(pair.b.inbox.iterdir())) == 80


def test_totals_survive_a_restart_of_transfer(pair):
    desk = pair.a
    make_file(desk.files / "big", 6 * MiB)
    sending = desk.start("send", "big", "nas:", "--limit", "2M", "--json")
    wait_for(lambda: any(job["wire_bytes"] > 4 * MiB for job in running_jobs(desk)), "progress")
    killed = time.monotonic()
    desk.kill("transfer")
    *events, last = sending.wait().lines
    assert "restart" in [event["event"] for event in events]
    assert last["wire_bytes"] > 5.5 * MiB and last["seconds"] > time.monotonic() - killed + 1
    assert desk.json("jobs", "--all")["jobs"][0]["wire_bytes"] == last["wire_bytes"]
    assert not list((desk.home / "run").glob("job-*"))


def test_a_finished_get_is_done_at_its_source_too(pair):
    folder = make_file(pair.b.files / "s/f", 5 * MiB).parent
    pair.b.configure(f"[shares]\ns = {folder}")
    pair.b.reload()
    gets = [pair.a.start("get", "nas:s/f", f"{n}", "--limit", "20M") for n in range(24)]
    for get in gets:
        get.wait()
    wait_idle(pair.b)
    assert [job["state"] for job in pair.b.json("jobs", "--all")["jobs"]] == ["done"] * 24
