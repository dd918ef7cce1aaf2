"""The command line. Tables go to standard output, and progress to standard error."""

import argparse
import os
import platform
import sys
import time
from pathlib import Path

from netlab import Lab, LabError, Unavailable

from .. import meter
from ..__main__ import QUIET_CORES, first_line, names_from
from ..session import print_table
from . import tunnels
from .loads import DIRECTIONS, PING_EVERY, Test, during_tcp
from .scenarios import SCENARIOS, Bench


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="make bench-mesh BENCH='...'", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Runs the mesh beside other tunnels between network namespaces.",
        epilog="scenarios:\n" + "".join(f"  {n:8} {s.__doc__}\n" for n, s in SCENARIOS.items()))
    for option, known in (("scenarios", list(SCENARIOS)), ("tunnels", list(tunnels.MAKERS)),
                          ("streams", ["1", "8"]), ("directions", list(DIRECTIONS))):
        parser.add_argument(f"--{option}", type=names_from(known), default=known,
                            metavar="A,B", help=f"default: {','.join(known)}")
    parser.add_argument("--runs", type=int, default=3, help="of each tunnel (default: 3)")
    parser.add_argument("--seconds", type=int, default=3, help="of each run (default: 3)")
    parser.add_argument("--offered", type=float, default=1, metavar="GBITS",
                        help="the load at which CPU is measured (default: 1)")
    options = parser.parse_args()
    if options.runs < 1 or not 1 <= options.seconds <= 10 or options.offered <= 0:
        parser.error("--runs is at least 1, --seconds is from 1 to 10, and --offered is above 0")
    return options


def print_conditions(options: argparse.Namespace) -> None:
    model = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
    load = meter.busy_cores(1)
    print("### Conditions\n")
    print(f"- {len(os.sched_getaffinity(0))} cores of {model.strip(chr(9) + ': ')} "
          f"({platform.machine()}), Linux {platform.release()}, shared by both ends")
    print(f"- IPv6 with an MTU of {tunnels.MTU} over IPv4 on a veth; TCP cubic; "
          f"{first_line(['iperf3', '--version'])}")
    print(f"- Medians of {options.runs} interleaved runs of {options.seconds} s; "
          f"a ping every {PING_EVERY * 1000:g} ms, and a lost one counts as the slowest")
    print("- A tunnel that cannot carry the offered load has its CPU divided by what it carried")
    print(f"- {load:.2f} cores were busy before the start"
          + "; **the machine is not quiet**" * (load > QUIET_CORES), flush=True)


def main() -> int:
    options = parse_options()
    print_conditions(options)
    failed = []
    with Lab() as lab:
        made = {name: tunnels.make(lab, name) for name in dict.fromkeys(options.tunnels)}
        tests = [Test(int(n), way) for n in options.streams for way in options.directions]
        bench = Bench(lab, {name: tunnel for name, tunnel in made.items() if tunnel}, tests,
                      options.runs, options.seconds, options.offered)
        for tunnel in bench.tunnels.values():  # wireguard-go grows its heap in the first run
            during_tcp(tunnel, Test(8, "both"), 1, time.sleep)
        for name in dict.fromkeys(options.scenarios):
            start = time.monotonic()
            try:
                SCENARIOS[name](bench)
            except Unavailable as error:
                print(f"\nThe scenario {name} was not run: {error}.")
            except LabError as error:
                failed.append(name)
                print(f"bench: {name} failed: {error}", file=sys.stderr)
            print(f"bench: {name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    print_table("Targets", ["what", "measured", "target", "verdict"], bench.targets)
    for cause in bench.repeated:
        print(f"\nA run failed and was repeated ({cause}).")
    if failed:
        print(f"\n**Failed, and so missing above: {', '.join(failed)}.**")
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LabError as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
