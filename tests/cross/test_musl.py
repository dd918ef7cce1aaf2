"""A node that runs on musl, and a native one."""

from pathlib import Path

import pytest

from netlab.node import REPOSITORY


@pytest.mark.parametrize("link", ["thunderbolt", "ethernet"])
def test_files_go_both_ways(mixed_pair, exchange, link):
    pair = mixed_pair(link, REPOSITORY / "build/musl/bin")
    exchange(pair)
    loaded = Path(f"/proc/{pair.b.pid('transfer')}/maps").read_text()
    assert "-linux-musl/libc.so" in loaded and "libc.so.6" not in loaded
