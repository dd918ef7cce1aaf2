"""The command line of `make bench-mesh`."""

import argparse
import time

from netlab import Lab, Unavailable

from .. import command
from ..command import first_line, names_from
from ..report import print_table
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


def main() -> list[str]:
    options = parse_options()
    command.print_conditions(
        f"IPv6 with an MTU of {tunnels.MTU} over IPv4 on a veth; TCP cubic; "
        f"{first_line(['iperf3', '--version'])}",
        f"Medians of {options.runs} interleaved runs of {options.seconds} s; "
        f"a ping every {PING_EVERY * 1000:g} ms, and a lost one counts as the slowest",
        "A tunnel that cannot carry the offered load has its CPU divided by what it carried")
    with Lab() as lab:
        made = {name: tunnels.make(lab, name) for name in dict.fromkeys(options.tunnels)}
        tests = [Test(int(n), way) for n in options.streams for way in options.directions]
        bench = Bench(lab, {name: tunnel for name, tunnel in made.items() if tunnel}, tests,
                      options.runs, options.seconds, options.offered)
        for tunnel in bench.tunnels.values():  # wireguard-go grows its heap in the first run
            during_tcp(tunnel, Test(8, "both"), 1, time.sleep)
        failed = command.play(SCENARIOS, options.scenarios, bench, (Unavailable,))
    print_table("Targets", ["what", "measured", "target", "verdict"], bench.targets)
    for cause in bench.repeated:
        print(f"\nA run failed and was repeated ({cause}).")
    return failed


if __name__ == "__main__":
    command.run(main)
