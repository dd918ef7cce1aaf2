"""The limit on a node's memory."""

import re
from pathlib import Path

from trees import KiB, MiB

MEMORY_MAX = 256 * MiB


def peak_memory(node):
    """The sum of each service's peak, or 0 where a sanitizer's own memory would swamp it."""
    processes = [Path(f"/proc/{service['pid']}") for service in node.services().values()]
    if re.search(r"[at]san\.so|clang_rt", (processes[0] / "maps").read_text()):
        return 0
    peaks = [re.search(r"VmHWM:\s+(\d+)", (each / "status").read_text()) for each in processes]
    return sum(int(peak[1]) for peak in peaks) * KiB


def assert_memory_is_bounded(node):
    assert peak_memory(node) < MEMORY_MAX
