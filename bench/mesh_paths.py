"""A file through the mesh, on paths that are narrow or that block UDP."""

import statistics
import time
from typing import Callable, Optional

from netlab import Lab, Mesh
from netlab.crossing import Crossing

from . import data
from .data import MiB
from .report import figure, print_table
from .session import Session

SIZES = {None: 512 * MiB, 500: 128 * MiB}  # by the wire's Mbit/s
WIDE, NARROW = "1,500 bytes", "1,280 bytes, no ICMP or fragments"
PATHS: dict[str, Callable[[Crossing], None]] = {
    WIDE: lambda scene: None,
    NARROW: lambda scene: scene.narrow(1280),
    "UDP blocked": lambda scene: scene.filter("meta l4proto udp drop"),
}


def _rates(session: Session, path: str) -> dict[Optional[int], float]:
    """Median MB/s, by the wire's rate."""
    rates = {}
    with Lab(session.folder) as lab:
        mesh = Mesh(lab)
        scene = Crossing(mesh)
        PATHS[path](scene)
        mesh.up(scene.laptop, scene.nas)
        scene.laptop.wait_route(scene.nas, "mesh")
        for mbit, whole in SIZES.items():
            source, size = scene.laptop.files / "film", session.scaled(whole)
            data.make_file(source, size)
            if mbit:
                scene.wires[0].shape(mbit)
            seconds = []
            for _ in range(session.runs):
                began = time.monotonic()
                scene.laptop.run("send", source, "nas:", "--compress", "no", timeout=300)
                seconds.append(time.monotonic() - began)
                (scene.nas.inbox / "film").unlink()
            source.unlink()
            rates[mbit] = size / 1e6 / statistics.median(seconds)
    return rates


def mesh_paths(session: Session) -> None:
    """one file through the mesh, on a wide path, a narrow one, and one that blocks UDP"""
    rates = {path: _rates(session, path) for path in PATHS}
    print_table("One file through the mesh, across a router",
                ["path", *(f"{mbit} Mbit/s" if mbit else "no limit" for mbit in SIZES)],
                [[path, *(f"{figure(rate)} MB/s, {rate / rates[WIDE][mbit]:.2f}x"
                          for mbit, rate in row.items())] for path, row in rates.items()])
    session.at_least("a path of 1,280 bytes against one of 1,500, at 500 Mbit/s",
                     rates[NARROW][500] / rates[WIDE][500], 0.9)


SCENARIOS = [mesh_paths]
