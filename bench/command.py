"""What the benchmarks' command lines share. Tables go to standard output, and progress to standard
error."""

import argparse
import os
import platform
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable, Iterable, Mapping, NoReturn, TypeVar

from netlab import LabError

from . import meter

QUIET_CORES = 0.1
Setting = TypeVar("Setting")


def names_from(known: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return text.split(",")
    return parse


def first_line(argv: list[str]) -> str:
    try:
        done = subprocess.run(argv, capture_output=True, text=True, timeout=30)
    except FileNotFoundError:
        return f"{argv[0]} is not installed"
    return " ".join((done.stdout + done.stderr).partition("\n")[0].split())


def print_conditions(*own: str) -> None:
    model = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
    load = meter.busy_cores(1)
    print("### Conditions\n")
    for line in (f"{len(os.sched_getaffinity(0))} cores of {model.strip(chr(9) + ': ')} "
                 f"({platform.machine()}), Linux {platform.release()}, shared by both ends",
                 f"{load:.2f} cores were busy before the start"
                 + "; **the machine is not quiet**" * (load > QUIET_CORES), *own):
        print(f"- {line}", flush=True)


def play(scenarios: Mapping[str, Callable[[Setting], None]], names: list[str], setting: Setting,
         excused: tuple[type[LabError], ...] = ()) -> list[str]:
    """Runs each once, and returns the names of those that failed."""
    failed = []
    for name in dict.fromkeys(names):
        start = time.monotonic()
        try:
            scenarios[name](setting)
        except excused as error:
            print(f"\nThe scenario {name} was not run: {error}.")
        except LabError as error:
            failed.append(name)
            print(f"bench: {name} failed: {error}", file=sys.stderr)
        print(f"bench: {name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return failed


def run(main: Callable[[], list[str]]) -> NoReturn:
    """`main` returns what play() did."""
    try:
        failed = main()
    except LabError as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    if failed:
        print(f"\n**Failed, and so missing above: {', '.join(failed)}.**")
    sys.exit(1 if failed else 0)
