"""Errors, waiting, and stopping a process."""

import os
import shutil
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Callable, Optional, TypeVar, Union

T = TypeVar("T")
Word = Union[str, bytes, int, "os.PathLike[str]"]

# ip, tc and nft live in folders that Debian leaves out of an ordinary user's PATH.
PATH = os.environ.get("PATH", "/usr/bin:/bin") + ":/usr/sbin:/sbin"
LONGEST_PAUSE_S = 0.3


class LabError(Exception):
    """A step failed."""


class Unavailable(LabError):
    """This machine lacks something; the message says what."""


def word(value: Word) -> str:
    return str(value) if isinstance(value, int) else os.fsdecode(value)


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def need(program: str) -> str:
    """The program's path."""
    found = shutil.which(program, path=PATH)
    if not found:
        raise Unavailable(f"{program} is not installed")
    return found


def wait_for(check: Callable[[], Optional[T]], what: str = "a condition", timeout: float = 15,
             every: float = 0.02) -> T:
    """Polls until check() gives something true, and returns that."""
    began = time.monotonic()
    while True:
        asked = time.monotonic()
        value = check()
        if value:
            return value
        now = time.monotonic()
        if now - began > timeout:
            raise LabError(f"waited {timeout} s for {what}")
        # A check that runs a program would otherwise take a core from what it waits for.
        time.sleep(max(every, min(3 * (now - asked), (now - began) / 4, LONGEST_PAUSE_S)))


def _is_stopped(pid: int) -> bool:
    with suppress(OSError):  # a thread has just ended
        return all(path.read_text().rpartition(") ")[2][0] in "TZ"
                   for path in Path(f"/proc/{pid}/task").glob("*/stat"))
    return False


def stop_processes(*pids: int) -> None:
    """Returns once every thread of theirs has stopped, which is some time after the signal."""
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: all(map(_is_stopped, pids)), "processes to stop", 60, every=0.0002)
