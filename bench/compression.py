"""What compression costs where it cannot help."""

from .copies import copy_afresh, seconds
from .report import figure, print_table
from .rig import Rig
from .session import Session
from .tools import Fourwire, Run
from .works import Works

MODES = ("auto", "no")


def compression(session: Session) -> None:
    """footage and text on an unshaped wire, with `--compress auto` and `no`"""
    works, rows = Works(session), []
    for work in (works.footage(0), works.headers(0)):
        with Rig(session.folder) as rig:
            tool = Fourwire(rig, work.source, ["thunderbolt"])
            runs: dict[str, list[Run]] = {mode: [] for mode in MODES}
            for number in range(2 * session.runs):
                for mode in MODES[::-1] if number % 2 else MODES:
                    tool.options = ["--compress", mode]
                    runs[mode].append(copy_afresh(tool, False))
        times = [seconds(runs[mode]) for mode in MODES]
        rows.append([work.title, *map(figure, times)])
        session.at_least(f"{work.title}: speed with compression, over that without",
                         times[1] / times[0], 0.98)
    print_table("Compression on an unshaped wire: Fourwire, plain, seconds", ["work", *MODES], rows)


SCENARIOS = [compression]
