"""A spinning disk is read in order, and a huge job leaves the page cache as it found it."""

import subprocess

import pytest

from netlab.drive import Drive
from trees import KiB, MiB, assert_same, make_file

pytestmark = pytest.mark.linux_only("the drives are loop devices")


def cached(*paths):
    shown = subprocess.run(["fincore", "-bno", "RES", *paths], capture_output=True, check=True)
    return sum(map(int, shown.stdout.split()))


def test_a_spinning_disk_is_read_in_order_and_the_cache_is_spared(make_pair):
    pair = make_pair("ethernet", up=False)
    with Drive(pair.a.host, pair.a.files / "card", 128 * MiB, spins=True) as card, \
            Drive(pair.b.host, pair.b.files / "disk", 128 * MiB, spins=False) as disk:
        pair.b.configure(f"[share disk]\npath = {disk.folder}\nwritable = true")
        pair.up()
        tree = card.path / "t"
        clips = [make_file(tree / f"clip{n}", 12 * MiB, n) for n in range(4)]
        stills = [make_file(tree / f"stills/{n:03}", 100 * KiB, n) for n in range(100)]
        with (tree / "a-huge-hole").open("wb") as hole:
            hole.truncate(1024 * MiB)
        card.forget()
        in_use = clips.pop(1)
        in_use.read_bytes()
        card.pace(200 * MiB, 1)
        pair.a.json("send", "--streams", "8", "--limit", "60M", card.folder / "t", "nas:disk")
        assert card.seeks() < 25  # streams that read side by side make about 70
        assert cached(in_use) == 12 * MiB
        assert cached(*clips) < 4 * MiB and cached(*stills) < 4 * MiB
        copies = [disk.path / path.relative_to(card.path) for path in clips + stills]
        assert cached(*copies) < 12 * MiB
        for source, copy in zip(clips + stills, copies):
            assert_same(source, copy)
