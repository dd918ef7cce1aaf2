"""The command line of `make bench`."""

import argparse
import importlib
import pkgutil
import shutil
from pathlib import Path

from netlab import Lab, LabError
from netlab.node import BUILD

from . import chart, command, disks, footprint
from .command import first_line, names_from
from .data import GiB
from .matrix import LINES
from .report import print_table
from .rig import peer_program
from .session import Session
from .tools import TOOLS
from .works import WORKS

# A file in this folder adds its scenarios with one line: SCENARIOS = [function, ...]
MODULES = [importlib.import_module(f"bench.{module.name}")
           for module in pkgutil.iter_modules([str(Path(__file__).parent)])
           if module.name not in ("__main__", "mesh", "routing")]  # programs of their own
SCENARIOS = {scenario.__name__.replace("_", "-"): scenario for scenario in (
    *(scenario for module in MODULES for scenario in getattr(module, "SCENARIOS", [])),
    disks.disk, disks.disk_small, disks.tenfold_files, disks.tenfold_bytes, footprint.rest,
    footprint.memory)}
# What those need on the disk.
DISK_BYTES = {"disk": 3 * GiB, "disk-small": GiB, "tenfold-bytes": 42 * GiB}
VERSIONS = ([str(BUILD / "bin/fourwire"), "--version"], ["iperf3", "--version"],
            ["rsync", "--version"], ["ssh", "-V"], ["tar", "--version"],
            ["nc.openbsd", "-h"])
PEERS = {"rclone": "version", "syncthing": "--version"}
SCRATCH_BYTES = 14 * GiB


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="make bench BENCH='...'", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Runs Fourwire beside other tools between two network namespaces.",
        epilog="scenarios:\n" + "".join(f"  {n:14} {s.__doc__}\n" for n, s in SCENARIOS.items()))
    parser.add_argument("--scenarios", type=names_from([*SCENARIOS, "all"]), default=["matrix"],
                        metavar="A,B", help="or all (default: matrix)")
    for option, names in (("tools", [*TOOLS, "syncthing"]), ("works", list(WORKS)),
                          ("wires", list(LINES))):
        parser.add_argument(f"--{option}", type=names_from(names), metavar="A,B",
                            help=", ".join(names))
    parser.add_argument("--runs", type=int, help="of each tool (default: 1 in the matrix, else 3)")
    parser.add_argument("--cut-off", type=float, default=2, metavar="TIMES",
                        help="stops a rival at this multiple of a cell's best time (default: 2)")
    parser.add_argument("--scale", type=float, default=1,
                        help="multiplies sizes and counts; 0.01 gives a quick trial")
    parser.add_argument("--scratch", type=Path, default=Path("/dev/shm"), metavar="FOLDER",
                        help="holds sources and copies (default: /dev/shm)")
    parser.add_argument("--disk", type=Path, default=Path("/var/tmp"), metavar="FOLDER",
                        help="on a real disk, for the scenarios that need one (default: /var/tmp)")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draws the ratios there, as SVG")
    options = parser.parse_args()
    if (options.runs is not None and options.runs < 1) or not 0.01 <= options.scale <= 100:
        parser.error("--runs is at least 1, and --scale is from 0.01 to 100")
    if not options.cut_off >= 1:
        parser.error("--cut-off is at least 1")
    if "all" in options.scenarios:
        options.scenarios = list(SCENARIOS)
    on_disk = max(DISK_BYTES.get(name, 0) for name in options.scenarios)
    for option, size in (("scratch", SCRATCH_BYTES), ("disk", on_disk)):
        folder, needed = getattr(options, option), size * max(options.scale, 0.05)
        if needed and (not folder.is_dir() or shutil.disk_usage(folder).free < needed):
            parser.error(f"{folder} is not a folder with {needed / GiB:.1f} GiB free; "
                         f"choose another with --{option}, or lower --scale")
    return options


def peer_version(name: str) -> str:
    try:
        return first_line([peer_program(name), PEERS[name]]).partition(" (")[0]
    except LabError as error:
        return f"**{error}**"


def print_conditions(options: argparse.Namespace) -> None:
    scratch, disk = (first_line(["findmnt", "-no", "FSTYPE", "-T", str(folder)])
                     for folder in (options.scratch, options.disk))
    command.print_conditions(
        f"Files on {scratch}, and on {disk} as the disk; scale {options.scale:g}",
        f"TCP: {Path('/proc/sys/net/ipv4/tcp_congestion_control').read_text().strip()}",
        *map(first_line, VERSIONS), *map(peer_version, PEERS))


def main() -> list[str]:
    options = parse_options()
    print_conditions(options)
    # A lab's folder is removed however this process ends, which matters when it is in memory.
    with Lab(options.scratch.resolve()) as keeper:
        session = Session(keeper.folder, options.disk.resolve(), options.runs or 3, options.scale,
                          options.tools, options.works, options.wires, options.runs or 1,
                          options.cut_off)
        failed = command.play(SCENARIOS, options.scenarios, session)
    print_table("Targets", ["what", "measured", "target", "verdict"], session.targets)
    if options.chart:
        options.chart.write_text(chart.draw(session.ratios))
    return failed


if __name__ == "__main__":
    command.run(main)
