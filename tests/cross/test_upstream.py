"""A node that runs on upstream's current libraries, and a native one."""

import re

import pytest

from netlab.node import PEERS, REPOSITORY

PROGRAMS = REPOSITORY / "build/upstream/bin"
ROOT = PEERS / "libraries-trixie"


@pytest.mark.parametrize("package, oldest", [
    ("openssl", (3, 5)), ("msgpack-c", (6, 0)), ("libmicrohttpd", (1, 0)), ("inih", (58,))])
def test_the_libraries_are_current(package, oldest):
    [described] = ROOT.glob(f"usr/lib/*/pkgconfig/{package}.pc")
    version = re.search(r"^Version: ([\d.]+)", described.read_text(), re.M)[1]
    assert tuple(map(int, version.split("."))) >= oldest


@pytest.mark.parametrize("link", ["thunderbolt", "ethernet"])
def test_files_go_both_ways(mixed_pair, exchange, link):
    pair = mixed_pair(link, PROGRAMS)
    exchange(pair)
    with open(f"/proc/{pair.b.pid('gateway')}/maps") as maps:
        libraries = {line.split(None, 5)[5] for line in maps if ".so" in line}
    assert libraries and all(path.startswith(str(ROOT.resolve())) for path in libraries)
