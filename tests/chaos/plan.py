"""Every choice of one round, drawn from its seed. No I/O."""

import random
from dataclasses import dataclass

from faults import FAULTS, NODES
from trees import KiB

# How often each is drawn. The last two cost ten or more of the others.
ACTIONS = {"send": 290, "inbox": 80, "get": 200, "pipe": 30, "local": 130, "relay": 100,
           "offload": 160, "nat": 4, "recorded": 10}
INVOLVED = {"local": ("source",), "relay": ("source", "destination", "relay")}
TARGETS = {"local": ("source",), "offload": ("source", "destination")}
WIRES = ("thunderbolt",) * 3 + ("both",) * 2
FOLDERS = ("", "a/", "a/b/", "c/")
# A silent wire is given up after 1.8 s.
HOLDS_S = (0.01, 0.02, 0.05, 0.05, 0.1, 0.1, 0.3, 0.3, 0.6, 2.2)
OLDS = {"new": ("",) * 7 + ("same",),
        "overwrite": ("", "same", "edited", "shifted", "other"),
        "mirror": ("", "same", "edited", "shifted", "other", "moved", "moved", "swapped", "extra",
                   "extra", "folder")}


@dataclass(frozen=True)
class File:
    path: str
    size: int
    kind: str  # "plain", "text", "sparse", "symlink" or "hardlink", which is to the first file
    old: str  # what the destination has of it beforehand; layout.py has the meanings


@dataclass(frozen=True)
class Fault:
    name: str
    where: str  # a node or a wire
    at: float  # the share of the job's remaining steps that pass before it strikes
    hold_s: float
    draw: int  # for the fault's own choices
    step: str = "change"  # which steps are counted: "read" or "change"

    def __str__(self):
        return f"{self.name} ({self.where}) at {self.at:.0%} of {self.step}s for {self.hold_s} s"


@dataclass(frozen=True)
class Plan:
    seed: int
    action: str
    options: tuple
    files: tuple
    runs: tuple  # the faults of each run; one with none follows, unless the job is done
    mode: str = "new"  # or "overwrite" or "mirror"
    manner: str = "attached"  # or "stored" or "watched"

    @property
    def nodes(self):
        return INVOLVED.get(self.action, NODES)

    @property
    def targets(self):
        """The nodes that write."""
        return TARGETS.get(self.action, ("destination",))

    def __str__(self):
        lines = [f"{' '.join([self.manner, self.action, self.mode, *self.options])}: "
                 f"{len(self.files)} files, {sum(file.size for file in self.files) // KiB} KiB"]
        lines += [f"run {n}: " + "; ".join(map(str, run)) for n, run in enumerate(self.runs, 1)]
        return "\n".join(lines)


def _files(draw, action, mode):
    sizes = [draw.randrange(270 * KiB, 760 * KiB)]  # two or three chunks
    if action != "pipe":
        sizes += [draw.randrange(32 * KiB, 300 * KiB) for _ in range(draw.randrange(2))]
        # Past 16 entries, syncs are grouped.
        sizes += [draw.choice((0, 1, 4 * KiB, draw.randrange(8 * KiB), draw.randrange(KiB)))
                  for _ in range(draw.choice((0, 4, 4, 7, 7, 20)))]
    for n, size in enumerate(sizes):
        kind = draw.choice(("plain",) * 5 + ("text",) * 4 + ("sparse",) +
                           (("symlink", "hardlink") if n else ()))
        old = "" if "link" in kind else draw.choice(OLDS[mode])
        if not n and old in ("same", "extra", "swapped"):  # so that there is something to send
            old = "" if mode == "new" else "shifted"
        yield File(f"{draw.choice(FOLDERS) if n else ''}f{n}", 0 if "link" in kind else size, kind,
                   old)
    # Past 16 removals and moves, those are grouped too.
    for n in range(20 * (mode == "mirror" and draw.random() < 0.15)):
        yield File(f"{draw.choice(FOLDERS)}many/{n}", 20 + n, "plain",
                   draw.choice(("extra", "extra", "moved")))


def _places(plan):
    """Where each class of fault can strike in this round."""
    is_offload = plan.action == "offload"
    if plan.action == "nat":
        return {"nat": plan.nodes}
    return {"nodes": plan.nodes, "targets": plan.targets,
            "readers": ("source", *plan.targets),
            "journals": [where for where in plan.targets if where == "destination"],
            "wires": WIRES * (plan.action != "local"),
            "bytes": ("destination", "destination", "source") * (plan.action != "local"),
            "command": ("command",) * (plan.manner == "attached"),
            "job": ("job",) * (plan.manner != "watched" and plan.action != "pipe"),
            "verified": plan.targets * (is_offload or "--verify" in plan.options),
            "card": ("card",) * is_offload}


def _faults(draw, plan):
    """One to three, no two of which act on the same thing."""
    places, chosen = _places(plan), {}
    names = [name for name, kind in FAULTS.items() if places.get(kind.places)]
    for name in draw.choices(names, [FAULTS[name].weight for name in names],
                             k=draw.choice((1, 1, 1, 1, 2, 2, 3))):
        kind = FAULTS[name]
        where = draw.choice(places[kind.places])
        chosen[kind.acts_on, where if where in plan.nodes else ""] = Fault(
            name, where, round(draw.random(), 2), draw.choice(HOLDS_S), draw.getrandbits(30),
            "change" if plan.action == "pipe" else draw.choice(kind.steps))
    return tuple(sorted(chosen.values(), key=lambda fault: (fault.step != "read", fault.at)))


def _options(draw, action):
    def sometimes(chance, *words):
        return list(words) if draw.random() < chance else []
    if action == "offload":
        return sometimes(0.3, "--reread-source") + sometimes(0.2, "--hash", "md5")
    # In the inbox, --verify fails a file that is there already and that this node did not send.
    options = sometimes(0.15 * (action not in ("pipe", "inbox")), "--verify")
    if action != "local":
        options += sometimes(0.2 * (action not in ("nat", "recorded")), "--bond")
        options += sometimes(0.5, "--streams", str(draw.randint(1, 4)))
        # The record is read for the receiver's answers, so they must be plain and not compressed.
        options += ["--compress", "no"] if action == "recorded" else sometimes(
            0.6, "--compress", draw.choice(("1", "1", "3", "no")))
    # Bytes are then still to be sent when a fault strikes, and partial files are journaled.
    return options + sometimes(1 if action == "nat" else 0.25, "--limit", "1M")


def draw_action(seed):
    return random.Random(f"action {seed}").choices(list(ACTIONS), list(ACTIONS.values()))[0]


def draw_plan(seed):
    draw, action = random.Random(seed), draw_action(seed)
    mode = draw.choice({"offload": ["new"], "pipe": ["overwrite"], "inbox": ["new", "overwrite"]}
                       .get(action, ["new", "overwrite", "mirror", "mirror"]))
    manners = ["attached"] * 10 + ["stored"] * 2 * (action not in ("pipe", "recorded"))
    manners += ["watched"] * 3 * (action in ("send", "local") and mode != "new")
    manner = draw.choice(manners)
    choices = seed, action, tuple(_options(draw, action)), tuple(_files(draw, action, mode))
    plan = Plan(*choices, (), mode, manner)
    count = (0 if action == "recorded" else 1 if manner == "watched" else
             draw.choice((1,) * 6 + (2,)))
    return Plan(*choices, tuple(_faults(draw, plan) for _ in range(count)), mode, manner)
