"""What the lab borrows from the machine that it runs on: its TUN driver and its compiler."""

import os
import subprocess
from pathlib import Path

from .util import Unavailable, need


def need_tun() -> None:
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        raise Unavailable("this user may not open /dev/net/tun")


def _compile(source: Path, result: Path, *options: str) -> Path:
    subprocess.run([need("cc"), "-D_GNU_SOURCE", "-o", result, source, *options], check=True)
    return result


def build_program(source: Path, folder: Path) -> Path:
    """Compiles it into `folder`, once."""
    program = folder / source.stem
    return program if program.exists() else _compile(source, program, "-O1")


def build_library(source: Path, folder: Path) -> Path:
    """Compiles it into `folder`, for LD_PRELOAD."""
    return _compile(source, folder / f"{source.stem}.so", "-shared", "-fPIC", "-ldl")
