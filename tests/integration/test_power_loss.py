"""Wherever the power is cut, no name, journal record or "done" is ahead of its data."""

import os
import signal
from dataclasses import replace

import pytest

from calling import curl, ticket_for, url
from netlab import wait_for
from netlab.node import BUILD, PORTABLE, Running
from powercut import RECORDED, SYNCS, Disk, Unsafe, contents, journal_records
from sending import send, start_send, wait_idle
from syscalls import read_calls, recording
from trees import KiB, MiB, make_file

LINES_A_RECORD = 10**7


class Recorded:
    """A pair whose receiver is recorded. The wire is plain, so that its answers can be read."""

    def __init__(self, pair):
        self.a, self.b, self.wire = pair.a, pair.b, pair.wire
        self.a.configure(f"[shares]\nshare = {self.a.files}")
        self.a.up()
        self.b.up("--without", "transfer")
        self.a.wait_route(self.b, "thunderbolt")
        self.journals = self.b.home / "state" / "journal"
        self.records, self.before, self.tracer = [], None, None

    def start(self, *options):
        """Starts transfer. `options` are strace's."""
        self.before = self.before or contents(self.b.inbox)
        self.records.append(self.b.new_file(".calls"))
        # LeakSanitizer cannot stop a process that is already traced.
        env = {**self.b.env, "ASAN_OPTIONS": self.b.env["ASAN_OPTIONS"] + ":detect_leaks=0"}
        self.tracer = Running(self.b, [*recording(self.records[-1], RECORDED, *options),
                                       BUILD / "bin" / "fourwire-transfer"], env=env)
        self.pid = wait_for(self._ping, "transfer to start", 60, every=0.1)["pid"]

    def _ping(self):
        said = self.b.run("debug", "call", "transfer", "ping", code=None)
        return not said.code and said.json

    def stop(self, number=signal.SIGTERM, tracer_too=False):
        os.kill(self.pid, number)
        if tracer_too:
            self.tracer.signal(number)
        self.tracer.wait(None)

    def finish(self):
        """Returns all that was recorded."""
        wait_idle(self.b)
        self.stop()
        return [call for n, record in enumerate(self.records)
                for call in read_calls(record, n * LINES_A_RECORD)]

    def replay(self, calls, source, folder=""):
        """`source` should have arrived in that folder of the inbox."""
        wanted = {str(self.b.inbox / folder / os.path.relpath(path, source.parent)): data
                  for path, data in contents(source).items()}
        disk = Disk(self.before, wanted, self.journals)
        disk.replay(calls)
        disk.assert_matches(contents(self.b.inbox))
        return disk

    def is_journaled(self):
        return any(ranges for call in read_calls(self.records[-1])
                   if "write" in call.name and call.place(0).startswith(str(self.journals))
                   for _, _, ranges in journal_records(call.data()))


@pytest.fixture
def pair(make_pair):
    return make_pair("thunderbolt", up=False)


def make_tree(root, small, seed=0):
    for n in range(small):
        make_file(root / f"d{n % 3}/e{n % 2}/{n}", n * 300, seed + n)
    make_file(root / "large", 520 * KiB, seed)
    if small == 1:
        return root
    with make_file(root / "d0/sparse", 40 * KiB, seed).open("ab") as sparse:
        sparse.truncate(600 * KiB)
    if not seed:
        os.link(root / "large", root / "d0/twin")
        (root / "link").symlink_to("large")
    return root


@pytest.mark.parametrize("small, volume", [(1, {}), (40, {}), (8, {"FOLD": 1})],
                         ids=["synced singly", "synced in groups", "no sync of the volume"])
def test_a_tree_is_sent_and_replaced(pair, shim, small, volume):
    shim(pair.b, pair.b.inbox, **volume)
    recorded, source = Recorded(pair), pair.a.files / "t"
    for seed in (0, 1):
        make_tree(source, small, seed)
        recorded.records, recorded.before = [], None
        recorded.start()
        pair.a.run("send", source, "nas:new/folder", "--overwrite")
        calls = recorded.finish()
        assert recorded.replay(calls, source, "new/folder").files_told
        assert any(call.name == "syncfs" for call in calls) == (small == 40)


def test_a_get_into_a_new_folder(pair):
    recorded, source = Recorded(pair), make_tree(pair.a.files / "t", 1)
    recorded.start()
    pair.b.wait_route(pair.a, "thunderbolt")
    pair.b.run("get", "desk:share/t", pair.b.inbox / "new/folder")
    assert recorded.replay(recorded.finish(), source, "new/folder").files_told


def test_a_name_that_a_killed_run_left_unsynced_is_synced_by_the_run_that_skips_it(pair):
    recorded, source = Recorded(pair), make_file(pair.a.files / "x", KiB)
    recorded.start("-e", "inject=renameat2:delay_exit=60s")
    job = start_send(pair.a, source)
    wait_for(lambda: any(call.name == "renameat2" for call in read_calls(recorded.records[0])),
             "the rename", 60)
    recorded.stop(signal.SIGKILL, tracer_too=True)
    recorded.start()
    assert job.wait().json["skipped"] == 1
    recorded.replay(recorded.finish(), source)


def test_a_put(pair):
    recorded, source = Recorded(pair), make_file(pair.a.files / "x", 300 * KiB)
    recorded.start()
    address = pair.wire.b.address
    assert curl(pair.a, url("https", address, "/v1/files/inbox/new/x"), "-T", source,
                ticket=ticket_for(pair.a, address)).status == 201
    recorded.replay(recorded.finish(), source, "new")


def send_in_two_goes(recorded, source, number):
    """Ends transfer with that signal once it has written a journal record, and starts it again."""
    recorded.start()
    job = start_send(recorded.a, source, "--limit", "128K" if PORTABLE else "64K")
    wait_for(recorded.is_journaled, "a journal record", 60, every=0.1)
    if PORTABLE:  # a source that may have a writer resumes by comparing whole chunks
        wait_for(lambda: sum(part.stat().st_size for part in recorded.b.inbox.glob("*.part"))
                 >= 256 * KiB, "a whole chunk", 60)
    recorded.stop(number)
    job.signal(signal.SIGKILL)
    job.wait(None)
    recorded.start()
    send(recorded.a, source)
    calls = recorded.finish()
    assert 0 < sum(call.result for call in calls if call.name.startswith("pwrite") and
                   call.began >= LINES_A_RECORD and
                   "jobs.db" not in call.place(0)) < source.stat().st_size
    return calls


def test_a_file_resumed_after_a_stop(pair):
    recorded, source = Recorded(pair), make_file(pair.a.files / "film", MiB)
    assert recorded.replay(send_in_two_goes(recorded, source, signal.SIGTERM), source).records


def test_syncs_that_do_nothing_are_found_out(pair, shim):
    shim(pair.b, pair.b.inbox, NO_SYNC=1)
    recorded, source = Recorded(pair), make_file(pair.a.files / "x", KiB)
    recorded.start()
    send(pair.a, source)
    with pytest.raises(Unsafe, match="name ahead of its data"):
        recorded.replay(recorded.finish(), source)


def test_a_file_resumed_after_a_kill_and_the_same_record_spoilt(pair):
    recorded, source = Recorded(pair), make_file(pair.a.files / "film", MiB)
    calls = send_in_two_goes(recorded, source, signal.SIGKILL)
    assert recorded.replay(calls, source).records
    [rename] = [call for call in calls if call.name.startswith("rename")]
    syncs = [call for call in calls if call.name in SYNCS and
             call.place(0).startswith(str(pair.b.inbox))]
    writes = [call for call in calls if call.name.startswith("pwrite") and
              call.place(0).startswith(str(pair.b.inbox))]

    def without(unwanted):
        return [call for call in calls if call not in unwanted]

    def stretched(call, ended):
        return [*without([call]), replace(call, ended=ended)]

    last_sync = [sync for sync in syncs if sync.ended < rename.began][-1]
    for spoilt, objection in [
        (without([sync for sync in syncs if sync.began < LINES_A_RECORD]), "journal .* is ahead"),
        (without([last_sync]), "name ahead of its"),
        (stretched(last_sync, rename.ended + 1), "name ahead of its"),
        (stretched(writes[-1], last_sync.ended), "ahead of its data"),
        (without(writes[-1:]), "ahead of its data"),
        (without([sync for sync in syncs if sync.began > rename.began]), "name is not synced"),
    ]:
        with pytest.raises(Unsafe, match=objection):
            recorded.replay(spoilt, source)
