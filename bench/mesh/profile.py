"""Where the mesh's own CPU time goes, kernel included, by perf."""

import subprocess
import time
from collections import Counter
from pathlib import Path

from netlab import LabError
from netlab.node import BUILD
from netlab.util import need

from .loads import Test, during_tcp
from .tunnels import Tunnel

FORWARDING = "the forwarding step"
KERNEL_COPIES = ("_copy_", "copy_user", "rep_movs", "__arch_copy_")


def _functions(pattern: str) -> set[str]:
    objects = list((BUILD / "obj/services/mesh").glob(pattern))
    listing = subprocess.run([need("nm"), "--defined-only", *objects], capture_output=True,
                             text=True, check=True).stdout
    return {line.split()[2] for line in listing.splitlines() if " t " in line.lower()}


def shares(tunnel: Tunnel, test: Test, seconds: int, folder: Path) -> dict[str, float]:
    """A function that others call too, or whose name they share, counts as forwarding."""
    record = folder / "perf.data"
    perf = subprocess.Popen([need("perf"), "record", "-qBN", "-e", "cpu-clock", "-F", "5000", "-o",
                             str(record), "-p", ",".join(map(str, tunnel.pids))])
    try:
        during_tcp(tunnel, test, seconds, time.sleep)
    finally:
        perf.terminate()
        perf.wait()
    samples = subprocess.run(["perf", "script", "-i", record, "-F", "ip,sym,dso"],
                             capture_output=True, text=True).stdout.splitlines()
    if len(samples) < 100:
        raise LabError("perf took next to no samples; it needs root, or perf_event_paranoid at 1")
    forwarding, checksums = _functions("forward/*.o"), _functions("common/checksum.o")

    def part(sample: str) -> str:
        _, function, *_, file = sample.split()
        if "kernel" in file:
            return "kernel: copying" if function.startswith(KERNEL_COPIES) else "kernel: the rest"
        if "libIPSec_MB" in file or "libcrypto" in file:
            return "the cipher"
        if "fourwire-mesh" not in file:
            return "the C library: copying, and entering the kernel"
        return (FORWARDING if function in forwarding else
                "inner checksums" if function in checksums else "the rest of the mesh")
    return {name: count / len(samples) for name, count in Counter(map(part, samples)).most_common()}
