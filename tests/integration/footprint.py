"""The limit on a node's memory."""

import re
from pathlib import Path

from trees import KiB, MiB

MEMORY_MAX = 256 * MiB


def assert_memory_is_bounded(node):
    """The sum of each service's peak. A sanitizer's own memory would swamp it."""
    processes = [Path(f"/proc/{service['pid']}") for service in node.services().values()]
    if not re.search(r"[at]san\.so|clang_rt", (processes[0] / "maps").read_text()):
        peaks = [re.search(r"VmHWM:\s+(\d+)", (each / "status").read_text()) for each in processes]
        assert sum(int(peak[1]) for peak in peaks) * KiB < MEMORY_MAX
