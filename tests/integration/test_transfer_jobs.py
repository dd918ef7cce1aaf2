"""Jobs: refusal, what limited them, listing, cancelling, and several at once."""

import time

import pytest

from netlab import wait_for
from sending import carried, running_jobs, send, start_send, wait_idle
from trees import MiB, assert_same, make_file, make_tree, temporaries


def test_a_peer_that_cannot_be_used_is_named_with_the_right_exit_code(pair):
    a, b = pair.a, pair.b
    make_tree(a.files, {"x": "x"})
    assert "nobody" in a.run("send", "x", "nobody:", code=2).err
    b.run("peer", "remove", "desk")
    assert "nas" in a.run("send", "x", "nas:", code=4).err
    b.down()
    assert "nas" in a.run("send", "x", "nas:", code=3).err
    other_key = pair.lab.node(b.host, "nas")
    other_key.trust(a)
    other_key.up()
    assert "key" in a.run("send", "x", "nas:", code=4).err
    assert not (b.inbox / "x").exists() and not (other_key.inbox / "x").exists()


@pytest.mark.parametrize("cause", ["limit", "network", "source disk", "destination disk"])
def test_the_summary_says_what_limited_the_job(make_pair, shim, cause):
    pair = make_pair("ethernet", up=False)
    if cause == "network":
        pair.wire.shape(80)
    elif cause == "source disk":
        shim(pair.a, pair.a.files, READ_MBPS=10)
    elif cause == "destination disk":
        shim(pair.b, pair.b.inbox, WRITE_MBPS=10)
    pair.up()
    source = make_file(pair.a.files / "film", 16 * MiB)
    began = time.monotonic()
    shown = pair.a.run("send", source, "nas:", *(["--limit", "10M"] if cause == "limit" else []))
    assert time.monotonic() - began > 1.3
    [job] = pair.a.call("transfer", "state")["jobs"]
    assert [route["limited_by"] for route in job["routes"]] == [cause]
    assert cause in shown.text and "eth0" in shown.text


@pytest.mark.parametrize("end", ["a", "b"])
def test_either_end_sees_a_job_and_can_cancel_it(pair, end):
    source = make_file(pair.a.files / "film", 48 * MiB)
    job = start_send(pair.a, source, "--limit", "2M")
    carried(pair.wire, 4 * MiB, job)
    [ours], [theirs] = ([j for j in node.json("jobs")["jobs"] if not j["ended"]]
                        for node in (pair.a, pair.b))
    assert ours["id"] == theirs["id"]
    assert [(j["direction"], j["peer"]) for j in (ours, theirs)] == [("out", "nas"), ("in", "desk")]
    getattr(pair, end).run("cancel", ours["id"][:6])
    assert "cancel" in job.wait(1).text
    wait_idle(pair.a, pair.b)
    assert not (pair.b.inbox / "film").exists()
    assert send(pair.a, source)["wire_bytes"] < 47 * MiB
    assert_same(source, pair.b.inbox / "film")


def test_jobs_from_several_peers_and_in_both_directions_all_advance(pair):
    host = pair.lab.host("laptop")
    pair.lab.wire(host, pair.b.host, "wifi")
    laptop = pair.lab.node(host)
    laptop.pair(pair.b)
    laptop.up().wait_route(pair.b, "wifi")
    pair.wire.shape(100)
    long = start_send(pair.a, make_file(pair.a.files / "long", 96 * MiB))
    carried(pair.wire, MiB, long)
    plans = [(sender, receiver, make_file(sender.files / f"f{n}", 3 * MiB, n))
             for n, (sender, receiver) in enumerate(
                 [(pair.a, pair.b), (pair.a, pair.b), (laptop, pair.b), (pair.b, pair.a)])]
    for job in [sender.start("send", path, f"{to.name}:") for sender, to, path in plans]:
        job.wait()
    assert long.is_running(), "short jobs do not queue behind a long one"
    for _, receiver, path in plans:
        assert_same(path, receiver.inbox / path.name)


def test_two_jobs_with_one_destination_do_not_mix(pair):
    sources = [make_file(pair.a.files / f"{n}/film", 8 * MiB, n) for n in range(2)]
    first = start_send(pair.a, sources[0], "--limit", "6M")
    wait_for(lambda: running_jobs(pair.b) and temporaries(pair.b.inbox), "the first to begin")
    send(pair.a, sources[1], code=1)
    first.wait()
    assert_same(sources[0], pair.b.inbox / "film")
