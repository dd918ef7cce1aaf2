"""[job] sections: schedules, watched folders, and how a failure is seen."""

import json
import os
import shutil
import signal
import time

from netlab import stop_processes, wait_for
from scheduling import Clock, runs, schedule, settle
from test_ui import Page, read_metrics
from trees import MiB, assert_same, make_file, make_tree, snapshot


def test_jobs_follow_the_clock_and_the_config(make_pair, tmp_path):
    pair = make_pair("ethernet", up=False)
    a, b = pair.a, pair.b
    photos = make_tree(a.files / "photos", {"one": "1", "junk.tmp": "2"})
    a.configure(f"""
[job photos]
from = {photos}
to = nas:backups
every = 1h        ; or: at = 03:00. One with `every` that has never run is due.
exclude = *.tmp

[job nightly]
from = {photos}
to = nas:nightly
at = 03:00 ; when nobody works
""")
    clock = Clock(a, tmp_path, "2030-01-07 12:00")
    pair.up()
    settle(a, "photos", 1)
    assert os.listdir(b.inbox / "backups/photos") == ["one"] and not runs(a, "nightly")
    a.down()
    clock.set("2030-01-07 12:30")
    a.up()
    settle(a, "photos", 1)

    clock.jump("2030-01-10 03:10")  # as after three days of sleep
    settle(a, "photos", 2)
    settle(a, "nightly", 1)
    clock.jump("2030-01-10 02:50")
    clock.jump("2030-01-10 03:20")
    settle(a, "nightly", 1)

    a.run("pause", "photos")
    assert "paused" in a.run("run", "photos", code=2).err
    clock.jump("2030-01-10 09:00")
    assert schedule(a, "photos")["state"] == "paused" and len(runs(a, "photos")) == 2
    a.run("resume", "photos")
    settle(a, "photos", 3)
    assert a.json("run", "Nightly", "--wait")["id"] == settle(a, "nightly", 2)[0]["id"]
    assert "[job nope]" in a.run("run", "nope", code=2).err

    def edit(name, *lines, code=0):
        settings = [{"key": key, "value": value} for key, value in lines]
        return a.run("debug", "call", "transfer", "edit_schedule",
                     json.dumps({"name": name, "settings": settings}), code=code)
    lines = [(line["key"], line["value"]) for line in schedule(a, "nightly")["settings"]]
    before = a.config.read_text()
    assert "only in the config" in edit("nightly", *lines, ("on_success", "id"), code=2).err
    assert "every" in edit("nightly", *lines, ("every", "often"), code=2).err
    assert a.config.read_text() == before
    edit("nightly", *lines, ("mirror", "yes"))
    edit("photos")
    edit("local", lines[0], ("to", str(a.files / "copy")), ("every", "1d"))
    settle(a, "local", 1)
    assert_same(photos, a.files / "copy/photos")
    assert "; when nobody works\nmirror = yes" in a.config.read_text()
    assert [each["name"] for each in a.json("status")["schedules"]] == ["nightly", "local"]


def test_a_limit_follows_the_time_of_day_both_ways_and_runs_do_not_overlap(make_pair, tmp_path):
    pair = make_pair("ethernet", up=False)
    a, b = pair.a, pair.b
    limit = "08:00-18:00 200K, off"
    film = make_file(a.files / "film", 24 * MiB)
    make_file(b.files / "pool/take", 24 * MiB)
    b.configure(f"[shares]\npool = {b.files / 'pool'}")
    a.configure(f"[job out]\nfrom = {film}\nto = nas:\nlimit = {limit}\ncompress = no")
    clock = Clock(a, tmp_path, "2030-01-07 12:00")
    pair.up()
    getter = a.start("get", "nas:pool/take", ".", "--limit", limit, "--compress", "no")
    first = a.json("run", "out")["id"]
    wait_for(lambda: len(b.json("jobs")["jobs"]) == 2, "both jobs to begin")
    second = a.json("run", "out")["id"]
    assert first != second == a.json("run", "out")["id"]
    time.sleep(0.5)
    jobs = {job["id"]: job for job in a.json("jobs")["jobs"]}
    assert jobs[second]["state"] == "waiting" and pair.wire.bytes() < 8 * MiB
    clock.set("2030-01-07 18:00")
    getter.wait(timeout=30)
    assert a.json("wait", second, timeout=30)["skipped"] == 1
    assert_same(b.files / "pool/take", a.files / "take")


def test_a_failure_is_seen_and_its_facts_stay_text(pair):
    a = pair.a
    source, told = a.files / "$(touch pwned); `touch pwned`", a.files / "told"
    a.env["HOME"] = str(a.files)
    a.configure(f"""
[job photos]
from = "{source}"
to = nas:
on_failure = env >told.new && mv told.new told
on_success = echo "slow $FOURWIRE_FILES" && sleep 100
command_timeout = 1s
""")
    a.down()
    a.up()
    a.run("run", "photos", "--wait", code=1)
    wait_for(told.exists, "on_failure")
    facts = dict(line.split("=", 1) for line in told.read_text().splitlines() if "=" in line)
    assert [facts[f"FOURWIRE_{name}"] for name in ("JOB", "FROM", "CODE", "CAUSE", "FAILURES")] \
        == ["photos", str(source), "1", "not_found", "1"]
    assert source.name in facts["FOURWIRE_REASON"] and not (a.files / "pwned").exists()
    assert "FAILED" in a.run("status").out and "job photos" in a.run("doctor", code=1).out

    make_tree(source, {"one": "1"})
    a.run("run", "photos", "--wait")
    record = schedule(a, "photos")["record"]
    assert record["failures"] == 0 and abs(record["last_success"] - time.time()) < 60
    with Page(a) as page:
        assert (f'fourwire_job_last_success_timestamp_seconds{{name="photos"}} '
                f'{record["last_success"]}\n') in read_metrics(page)
    wait_for(lambda: "command_timeout, and was ended: slow 1" in a.logs(), "the time limit")
    assert "on_success of the job 'photos'" in a.run("doctor", code=1).out


def test_a_watched_folder_sends_only_what_changed(pair):
    a, b = pair.a, pair.b
    source = make_tree(a.files / "work", {"edited": "1", "gone": "2", "old/deep/x": "3",
                                          **{f"still/{n}": "4" for n in range(50)}})
    copy = b.inbox / "work"

    def arrives():
        def contents(root):
            return {name: entry[-1] for name, entry in snapshot(root).items()
                    if not name.endswith(".tmp")}
        wait_for(lambda: schedule(a, "work")["state"] == "idle" and copy.exists()
                 and contents(source) == contents(copy), "the copy to be equal", timeout=20,
                 every=0.1)
    a.configure(f"[job work]\nfrom = {source}\nto = nas:\nwatch = yes\nmirror = yes\n"
                "exclude = *.tmp")
    a.reload()
    arrives()
    make_tree(source, {"edited": "22", "new/a/b/c": "5", "scratch.tmp": "6"})
    (source / "gone").unlink()
    (source / "old").rename(source / "moved")
    arrives()
    make_tree(source, {"moved/deep/y": "7", "new/a/b/d": "8"})
    arrives()
    assert all(run["files"] < 10 for run in runs(a, "work")[:-1])
    assert not (copy / "scratch.tmp").exists()

    # While transfer is stopped, the system's queue of events overflows.
    pid = a.pid("transfer")
    stop_processes(pid)
    with open("/proc/sys/fs/inotify/max_queued_events") as most:
        for number in range(int(most.read()) + 1):
            os.utime(source / f"still/{number % 2}")
    make_tree(source, {"unseen/z": "9"})
    os.kill(pid, signal.SIGCONT)
    arrives()
    shutil.copytree(source, a.files / "other")
    source.rename(a.files / "earlier")
    (a.files / "other").rename(source)
    make_tree(source, {"unseen/later": "10"})
    arrives()


def test_a_watched_mirror_counts_removals_across_its_runs(pair):
    a = pair.a
    source = make_tree(a.files / "work", {str(n): "" for n in range(150)})
    copy = a.files / "out/work"
    a.configure(f"[job work]\nfrom = {source}\nto = {copy.parent}\nwatch = yes\nmirror = yes")
    a.reload()

    def has(count):
        return copy.exists() and len(os.listdir(copy)) == count and \
            schedule(a, "work")["state"] == "idle"
    wait_for(lambda: has(150), "the first run", timeout=20)
    for n in range(70):
        (source / str(n)).unlink()
    wait_for(lambda: has(80), "the first removals", timeout=20)
    for n in range(70, 140):
        (source / str(n)).unlink()
    wait_for(lambda: has(10) or schedule(a, "work")["record"]["failures"], "a run", timeout=20)
    assert "--force" in schedule(a, "work")["record"]["reason"]
    a.run("run", "work", "--wait", code=1)
    assert len(os.listdir(copy)) > 50

    a.run("send", "--mirror", "--force", source, copy.parent)
    a.run("run", "work", "--wait")
    (source / "140").unlink()
    wait_for(lambda: has(9), "a later removal", timeout=20)


def test_commands_run_where_no_supervisor_does(lab):
    node = lab.node(lab.host("desk"))
    source, told = make_tree(node.files / "in", {"one": "1"}), node.files / "told"
    node.configure(f"[job local]\nfrom = {source}\nto = {node.files}/out\non_success = >{told}")
    services = [node.start(program="fourwire-transfer")]
    wait_for(lambda: "nothing runs the on_success" in node.run("doctor", code=1).out, "transfer")
    services.append(node.start("hooks"))
    wait_for(lambda: "nothing runs" not in node.run("doctor", code=1).out, "the hooks")
    node.run("run", "local", "--wait")
    wait_for(told.exists, "on_success")
    for service in services:
        service.signal(signal.SIGTERM)
        service.wait()
