"""Every choice of one round, drawn from its seed. No I/O."""

import random
from dataclasses import dataclass

from faults import FAULTS, NODES
from trees import KiB

FOLDERS = ("", "a/", "a/b/", "c/")
# A silent wire is given up after 1.8 s, and a partial file is journaled every 0.25 s.
HOLDS_S = (0.02, 0.05, 0.1, 0.1, 0.3, 0.3, 0.6, 2.2)
LENGTHS_S = (0.15, 0.4, 0.7)


@dataclass(frozen=True)
class File:
    path: str
    size: int
    kind: str  # "plain", "sparse", "symlink" or "hardlink"; a link leads to the first file
    old: str  # what is in its place beforehand: "", "same", "edited" or "other"


@dataclass(frozen=True)
class Fault:
    name: str
    where: str  # a node or a wire
    at: float  # the share of the job's bytes that cross before it strikes
    hold_s: float
    draw: int  # for the fault's own choices

    def __str__(self):
        return f"{self.name} ({self.where}) at {self.at:.0%} for {self.hold_s} s"


@dataclass(frozen=True)
class Plan:
    seed: int
    action: str  # "send", "get" or "pipe"
    options: tuple
    files: tuple
    length_s: float  # of a run that nothing disturbs
    runs: tuple  # the faults of each run; one with none follows

    def __str__(self):
        lines = [f"{' '.join([self.action, *self.options])}: {len(self.files)} files, "
                 f"{sum(file.size for file in self.files) // KiB} KiB"]
        lines += [f"run {n}: " + "; ".join(map(str, run)) for n, run in enumerate(self.runs, 1)]
        return "\n".join(lines)


def _files(draw, action, overwrite):
    sizes = [draw.randrange(600 * KiB, 2000 * KiB)]
    if action != "pipe":
        sizes += [draw.randrange(256 * KiB, 800 * KiB) for _ in range(draw.randrange(3))]
        # Past 16 entries, syncs are grouped.
        sizes += [draw.choice((0, 1, 4 * KiB, draw.randrange(40 * KiB)))
                  for _ in range(draw.choice((0, 5, 40)))]
    olds = ("", "", "same", "edited", "other") if overwrite else ("",) * 7 + ("same",)
    for n, size in enumerate(sizes):
        kind = draw.choice(("plain",) * 7 + ("sparse", "symlink", "hardlink")) if n else "plain"
        old = draw.choice(olds) if kind in ("plain", "sparse") else ""
        yield File(f"{draw.choice(FOLDERS) if n else ''}f{n}", 0 if "link" in kind else size, kind,
                   "" if old == "same" and not n else old)


def _faults(draw):
    """One to three, no two of which act on the same thing."""
    chosen = {}
    for _ in range(draw.randint(1, 3)):
        [name] = draw.choices(list(FAULTS), [each.weight for each in FAULTS.values()])
        where = draw.choice(FAULTS[name].places)
        chosen[FAULTS[name].acts_on, where if where in NODES else ""] = Fault(
            name, where, round(draw.uniform(0.02, 1), 2), draw.choice(HOLDS_S),
            draw.getrandbits(30))
    return tuple(sorted(chosen.values(), key=lambda fault: fault.at))


def draw_plan(seed):
    draw = random.Random(seed)
    action = draw.choice(("send",) * 5 + ("get",) * 4 + ("pipe",))
    overwrite = action == "pipe" or draw.random() < 0.4
    options = ["--overwrite"] if overwrite else []
    options += ["--bond"] if draw.random() < 0.25 else []
    options += ["--streams", str(draw.randint(1, 4))] if draw.random() < 0.6 else []
    return Plan(seed, action, tuple(options), tuple(_files(draw, action, overwrite)),
                draw.choice(LENGTHS_S), tuple(_faults(draw) for _ in range(draw.choice((1, 1, 2)))))
