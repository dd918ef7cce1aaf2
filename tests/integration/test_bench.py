"""The benchmark still runs, at a size that says nothing about speed."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from netlab.node import REPOSITORY

pytestmark = pytest.mark.linux_only("the benchmarks measure the Linux build")


def test_a_trial_gives_tables_and_a_chart(tmp_path):
    chart = tmp_path / "chart.svg"
    done = subprocess.run(
        [sys.executable, "-m", "bench", "--scenarios", "big", "--tools", "plain,bare",
         "--runs", "1", "--scale", "0.01", "--scratch", tmp_path, "--chart", chart], cwd=REPOSITORY,
        env={**os.environ, "PYTHONPATH": "lab"}, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    [target] = [line for line in done.stdout.splitlines() if "not judged at this scale" in line]
    what, ratio = (cell.strip() for cell in target.split("|")[1:3])
    assert {what, ratio} <= set(ElementTree.parse(chart).getroot().itertext())


def test_a_cell_of_the_matrix_is_played(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "bench", "--wires", "broadband", "--works", "insertions", "--tools",
         "tls", "--scale", "0.01", "--scratch", tmp_path], cwd=REPOSITORY,
        env={**os.environ, "PYTHONPATH": "lab"}, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("KiB, 20 insertions") == 2  # its seconds, and its bytes
