"""A mirror follows random changes as `rsync -a --delete` does, whichever end is killed.

MIRROR_SEED and MIRROR_ROUNDS choose a longer run.
"""

import itertools
import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from netlab import Lab, stop_processes
from rig import scratch_parent
from trees import KiB, assert_same

SEED = int(os.environ.get("MIRROR_SEED", 1))
ROUNDS = int(os.environ.get("MIRROR_ROUNDS", 6))
# Timing decides whether a move falls to the run that is killed, whose count nobody hears.
SPARE_ROUNDS = 30
# Few names and sizes, so that they often collide.
NAMES = [*"abcdefgh", "two words", "é"]
SIZES = [0, 1, 1, 40, 40, 40, 5 * KiB, 600 * KiB]
CHANGES_A_ROUND = 40


class Source:
    def __init__(self, top, chance):
        self.top, self.chance = top, chance
        # rsync goes by size and whole seconds, so no two writes get the same one.
        self.clock = itertools.count(1_000_000_000)
        top.mkdir(parents=True)

    def entries(self):
        return sorted(self.top.rglob("*"))

    def place(self):
        """Any name, free or not, in any folder."""
        folders = [path for path in self.entries() if path.is_dir() and not path.is_symlink()]
        return self.chance.choice([self.top, *folders]) / self.chance.choice(NAMES)

    def remove(self, path):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def write(self, path):
        self.remove(path)
        path.write_bytes(self.chance.randbytes(self.chance.choice(SIZES)))
        os.utime(path, (next(self.clock),) * 2)

    def fill(self, path):
        self.remove(path)
        path.mkdir()
        for name in self.chance.sample(NAMES, self.chance.randrange(8)):
            self.write(path / name)

    def link(self, path):
        self.remove(path)
        path.symlink_to(f"missing {self.chance.randrange(3)}")

    def move(self, path):
        """Onto anything, even a folder above it, or beneath its own name."""
        if not os.path.lexists(path):
            return
        aside = path.rename(self.top.with_name("aside"))
        target = self.chance.choice([self.place(), self.place(), path / "inner", path.parent])
        target = path if target == self.top else target
        if os.path.lexists(target):
            self.remove(target)
        target.parent.mkdir(exist_ok=True)
        aside.rename(target)

    def chmod(self, path):
        if path.exists():
            path.chmod(self.chance.choice([0o700, 0o750, 0o755]))

    def change(self):
        act = self.chance.choice([self.write, self.write, self.fill, self.fill, self.link])
        act(self.place())
        act = self.chance.choice([self.move, self.move, self.move, self.remove, self.chmod])
        act(self.chance.choice(self.entries()))


def contents(top):
    """Of every file and link with a name, in the trash too."""
    return {os.readlink(path) if path.is_symlink() else path.read_bytes()
            for path in top.rglob("*")
            if (path.is_symlink() or path.is_file()) and not path.name.endswith(".part")}


@pytest.fixture
def lab():
    with Lab(scratch_parent()) as made:
        yield made


@pytest.mark.parametrize("way", ["share", "inbox", "get", "local"])
def test_a_mirror_equals_rsyncs_and_loses_nothing(lab, way):
    chance = random.Random(f"{SEED} {way}")
    hosts = lab.host("desk"), lab.host("nas")
    lab.wire(*hosts, "ethernet")
    desk, nas = (lab.node(host) for host in hosts)
    desk.pair(nas)
    pool = nas.files / "pool"
    pool.mkdir(parents=True)
    nas.configure(f"[share pool]\npath = {pool}\nwritable = yes")
    nas.up()
    desk.up().wait_route(nas, "ethernet")
    source = Source((pool if way == "get" else desk.files) / "src", chance)
    top = {"share": pool, "inbox": nas.inbox}.get(way, desk.files / "copies")
    words = {"share": ["send", source.top, "nas:pool"], "inbox": ["send", source.top, "nas:"],
             "get": ["get", "nas:pool/src", top], "local": ["send", source.top, top]}[way]
    words += ["--mirror", "--force", "--json"]
    named, moved, interrupted = set(), 0, 0

    def look():
        """Only while both ends are at rest, so that no file is missed on its way to the trash."""
        now = contents(top)
        assert not named - now, f"{len(named - now)} versions are lost"
        named.update(now)

    for number in range(ROUNDS + SPARE_ROUNDS):
        if number >= ROUNDS and interrupted and moved:
            break
        for _ in range(CHANGES_A_ROUND):
            source.change()
        listing = sorted(top.rglob("*"))
        pids = [node.pid("transfer") for node in (desk, nas)]
        victim = desk if way == "local" else chance.choice([desk, nas])
        victim.may_restart.add("transfer")
        job = desk.start(*words, "--limit", "20M")
        # Short turns until the destination begins to change, and a random number more.
        turns, changed = chance.randrange(12), False
        while job.is_running() and turns >= 0:
            for pid in pids:
                os.kill(pid, signal.SIGCONT)
            time.sleep(0.001)
            stop_processes(*pids)
            changed = changed or sorted(top.rglob("*")) != listing
            turns -= changed
        interrupted += job.is_running()
        look()
        os.kill(pids[victim is nas], signal.SIGKILL)
        os.kill(pids[victim is desk], signal.SIGCONT)
        victim.down()
        victim.up()
        job.signal(signal.SIGINT)
        job.wait(None)
        desk.wait_route(nas, "ethernet")
        # Half of the time the next run meets a source that has moved on.
        for _ in range(chance.choice([0, CHANGES_A_ROUND // 4])):
            source.change()
        moved += desk.run(*words).json["moved"]
        look()
        subprocess.run(["rsync", "-a", "--delete", source.top, lab.folder / "rsync"], check=True)
        assert_same(source.top, top / "src")
        assert not subprocess.check_output(
            ["rsync", "-nica", "--delete", f"{lab.folder}/rsync/src/", top / "src"])
    assert interrupted and moved
