"""What the scenarios share: the options, the sources, and the targets met or missed."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Optional, Sequence

from . import data
from .chart import Ratio
from .data import GiB, KiB, Source
from .report import figure
from .rig import Rig
from .tools import TOOLS, Tool


@dataclass
class Session:
    folder: Path  # on tmpfs
    disk: Path
    runs: int
    scale: float
    tools: Optional[list[str]]  # None leaves the choice to each scenario
    # For the matrix; None stands for all.
    works: Optional[list[str]] = None
    wires: Optional[list[str]] = None
    matrix_runs: int = 1
    cut_off: float = 2
    targets: list[list[str]] = field(default_factory=list)
    ratios: list[Ratio] = field(default_factory=list)
    made: dict[str, Any] = field(default_factory=dict)  # the works, which scenarios share

    def scaled(self, amount: int) -> int:
        return max(2, round(amount * self.scale))

    def path(self, name: str) -> Path:
        """For a source. Each has a folder to itself, which is all that a server then lists."""
        (self.folder / name).mkdir()
        return self.folder / name / name

    @cached_property
    def big(self) -> Source:
        return data.make_file(self.path("big"), self.scaled(2 * GiB))

    @cached_property
    def small(self) -> Source:
        return data.make_tree(self.path("small"), self.scaled(50_000), 1, 8 * KiB)

    def wants(self, tool: str) -> bool:
        return not self.tools or tool in self.tools

    def make_tools(self, rig: Rig, source: Source, usual: Sequence[str],
                   possible: Sequence[str] = ()) -> dict[str, Tool]:
        """The usual tools, unless --tools chose among those and the possible ones."""
        names = [n for n in TOOLS if n in self.tools and n in (*usual, *possible)] \
            if self.tools else usual
        return {name: TOOLS[name][1](rig, source) for name in names}

    def target(self, what: str, measured: str, target: str, met: bool) -> None:
        verdict = "not judged at this scale" if self.scale != 1 else "met" if met else "**missed**"
        self.targets.append([what, measured, target, verdict])

    def at_least(self, what: str, ratio: float, least: float) -> None:
        self.ratios.append(Ratio(what, ratio, least))
        self.target(what, f"{ratio:.2f}x", f"at least {least:g}x", ratio >= least)

    def under(self, what: str, value: float, most: float, unit: str) -> None:
        self.target(what, f"{figure(value)} {unit}", f"under {most:g} {unit}", value < most)
