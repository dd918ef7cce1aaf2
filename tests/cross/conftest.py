"""The integration tests' fixtures and helpers, and the exchange that each other build must pass."""

import importlib.util
import shlex
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

INTEGRATION = Path(__file__).parents[1] / "integration"
MARKER = b"a sentence that gives the file away. "

sys.path.append(str(INTEGRATION))
_spec = importlib.util.spec_from_file_location("integration_conftest", INTEGRATION / "conftest.py")
_shared = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_shared)
lab = _shared.lab
pytest_configure = _shared.pytest_configure
pytest_runtest_makereport = _shared.pytest_runtest_makereport


@pytest.fixture
def mixed_pair(lab):
    """mixed_pair(link, programs, runner) gives running nodes: `a` is native, `b` is not.

    `runner` is the command that runs one of those programs.
    """
    def make(link, programs, runner=()):
        desk, nas = lab.host("desk"), lab.host("nas")
        wire = lab.wire(desk, nas, link)
        a, b = lab.node(desk), lab.blank_node(nas)
        b.programs = _behind(runner, programs, lab.folder / "bin") if runner else programs
        b.wrapper = list(runner)
        b.run("init", "--name", "nas")
        a.pair(b)
        a.up()
        b.start("up")  # --detach would run the program again, without its runner
        a.wait_route(b, link)
        b.wait_route(a, link)
        return SimpleNamespace(a=a, b=b, wire=wire, link=link)
    return make


def _behind(runner, programs, folder):
    """The command runs the services from beside itself, so there it finds scripts instead."""
    folder.mkdir()
    shutil.copy(programs / "fourwire", folder)
    for program in programs.glob("fourwire-*"):
        script = folder / program.name
        script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, [*runner, program]))} "$@"\n')
        script.chmod(0o755)
    return folder


@pytest.fixture
def exchange():
    """exchange(pair) sends a tree each way: plain over Thunderbolt, else in TLS."""
    from trees import MiB, assert_same, make_file, make_tree

    def run(pair):
        for source, target in ((pair.a, pair.b), (pair.b, pair.a)):
            small = {f"é{n % 7}/f{n}": MARKER * n for n in range(60)}
            tree = make_tree(source.files / "tree", small)
            (tree / "text").write_bytes(MARKER * (MiB // len(MARKER)))
            make_file(tree / "large", 5 * MiB + 3)
            (tree / "link").symlink_to("large")
            with pair.wire.capture() as seen:
                summary = source.json("send", tree, f"{target.name}:", "--compress", "no")
            assert_same(tree, target.inbox / "tree")
            assert [route["link"] for route in summary["routes"]] == [pair.link]
            assert seen.size > MiB // 4 and (MARKER in seen) == (pair.link == "thunderbolt")
    return run
