"""Jobs that the node keeps: detached ones, the history, pausing, and limits by the time of day."""

import signal
import sqlite3
import time

import pytest

from netlab import stop_processes, wait_for
from sending import carried, start_send
from trees import MiB, assert_same, make_file, make_tree


def listed(node, *options):
    return {job["id"]: job for job in node.json("jobs", *options)["jobs"]}


def wait_state(node, job, state):
    wait_for(lambda: listed(node, "--all").get(job, {}).get("state") == state,
             f"job {job} to be {state}", timeout=20, every=0.1)


def detach(node, *args):
    stored = node.json(*args, "--detach")
    assert set(stored) == {"ok", "id"} and stored["ok"]
    return stored["id"]


def test_a_detached_job_outlasts_an_absent_peer_a_stop_and_a_crash(pair):
    a, b = pair.a, pair.b
    film = make_file(a.files / "film", 6 * MiB)
    make_tree(a.files, {"dropped": "x", "held": "y"})
    assert "pipe" in a.run("send", "-", "--name", "x", "nas:", "--detach", input="", code=2).err
    assert "dry run" in a.run("send", "film", "nas:", "-n", "--detach", code=2).err
    b.down()
    job = detach(a, "send", "film", "nas:", "--limit", "4M", "--compress", "no")
    dropped, held = detach(a, "send", "dropped", "nas:"), detach(a, "send", "held", "nas:")
    wait_state(a, job, "waiting")
    assert "nas is out of reach" in a.run("jobs").out
    a.run("wait", detach(a, "send", "dropped", "nas:", "--retry", "0"), code=3)
    a.run("cancel", dropped[:8])
    a.run("pause", held)
    a.crash()
    a.up()
    assert {id: each["state"] for id, each in listed(a).items()}.keys() == {job, held}

    waiter = a.start("wait", job, "--json")
    b.up()
    carried(pair.wire, MiB, waiter)
    a.down()
    a.up()
    summary = waiter.wait().json
    assert summary["ok"] and summary["id"] == job
    assert_same(film, b.inbox / "film")
    assert [path.name for path in b.inbox.iterdir()] == ["film"]

    assert "cancelled" in a.run("wait", dropped, code=1).err
    for again in (held, dropped):
        a.run("resume", again)
        a.run("wait", again)
    assert (b.inbox / "held").read_text() + (b.inbox / "dropped").read_text() == "yx"
    assert "nothing to resume" in a.run("resume", job, code=2).err
    assert "no job" in a.run("wait", "fedcba9876543210", code=2).err


def test_the_history_keeps_errors_and_a_store_that_cannot_be_used_is_left_alone(pair):
    a, b = pair.a, pair.b
    make_tree(a.files, {"notes": "new"})
    make_tree(b.inbox, {"notes": "older"})
    job = a.json("send", "notes", "nas:", code=1)["id"]
    for node in (a, b):
        node.down()
        node.up()
        assert listed(node, "--all")[job]["state"] == "failed" and not listed(node)
    [error] = a.json("wait", job, code=1)["errors"]
    assert (error["path"], error["cause"]) == ("notes", "differs")
    assert "where it was begun" in b.run("resume", job, code=2).err

    store = a.home / "state/jobs.db"
    a.down()
    good = store.read_bytes()
    database = sqlite3.connect(store)
    database.execute("PRAGMA user_version = 2")
    database.close()
    damaged = good[:4096] + b"\xff" * (len(good) - 4096)
    for content, word in ((store.read_bytes(), "later release"), (damaged, "damaged")):
        store.write_bytes(content)
        a.up()
        assert word in a.run("send", "notes", "nas:other", "--detach", code=1).err
        assert word in a.run("status").out and word in a.run("doctor", code=1).out
        assert a.json("send", "notes", "nas:other")["id"] in listed(a, "--all")
        a.down()
        assert store.read_bytes() == content
    store.write_bytes(good)
    assert job in listed(a.up(), "--all")


@pytest.mark.parametrize("last", ["pause", "resume"])
def test_the_last_order_holds_though_transfer_dies_before_the_command_hears_of_it(pair, last):
    a = pair.a
    film = make_file(a.files / "film", 6 * MiB)
    command = start_send(a, film, "--limit", "4M", "--compress", "no")
    carried(pair.wire, MiB, command)
    [job] = listed(a)
    if last == "resume":
        a.run("pause", job)
        wait_for(lambda: not listed(pair.b), "the peer to close the job")
        time.sleep(0.5)
    stop_processes(command.pid)
    a.run(last, job)
    a.kill("transfer")
    command.signal(signal.SIGCONT)
    if last == "pause":
        wait_for(lambda: [each["state"] for each in a.json("jobs", code=None).get("jobs", [])]
                 == ["paused"], "the job to be paused again")
        a.run("resume", job)
    assert command.wait().json["ok"]
    assert_same(film, pair.b.inbox / "film")


def test_an_order_waits_for_a_command_to_bring_its_job_back(pair):
    a = pair.a
    film = make_file(a.files / "film", 6 * MiB)
    command = start_send(a, film, "--limit", "4M", "--compress", "no")
    carried(pair.wire, MiB, command)
    [job] = listed(a)
    a.run("pause", job)
    stop_processes(command.pid)
    a.kill("transfer")
    wait_for(lambda: a.json("jobs", code=None).get("jobs") == [], "transfer to be back")
    order = a.start("resume", job[:8])
    time.sleep(0.3)
    command.signal(signal.SIGCONT)
    order.wait()
    assert command.wait().json["ok"]


def test_a_job_with_its_command_attached_is_paused_and_resumed(pair):
    a, b = pair.a, pair.b
    film = make_file(a.files / "film", 6 * MiB)
    command = start_send(a, film, "--limit", "4M", "--compress", "no")
    carried(pair.wire, MiB, command)
    [job] = listed(a)
    assert "paused and resumed there" in b.run("pause", job, code=2).err
    a.run("pause", job)
    wait_for(lambda: not listed(b), "the peer to close the job")
    a.kill("transfer")
    wait_for(lambda: [each["state"] for each in a.json("jobs", code=None).get("jobs", [])]
             == ["paused"], "the job to be paused again")
    before = pair.wire.bytes()
    time.sleep(0.3)
    assert pair.wire.bytes() - before < MiB // 8 and command.is_running()
    a.run("resume", job)
    assert command.wait().json["ok"]
    assert_same(film, b.inbox / "film")
    assert [each["state"] for each in a.json("jobs", "--all")["jobs"]] == ["done"]

    command = a.start("send", film, "nas:again", "--limit", "1M", "--compress", "no")
    [job] = wait_for(lambda: listed(a), "the job")
    a.run("pause", job)
    a.run("cancel", job)
    command.wait(code=1)
    wait_state(a, job, "cancelled")
