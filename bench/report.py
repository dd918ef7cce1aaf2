"""Figures and tables, as Markdown."""

from typing import Sequence

from .data import GiB, KiB, MiB


def figure(value: float) -> str:
    """Three significant digits, and never an exponent."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3}f}"


def mebibytes(size: float) -> str:
    return f"{size / MiB:.1f}"


def amount(size: int) -> str:
    unit, name = (GiB, "GiB") if size >= GiB else (MiB, "MiB") if size >= MiB else (KiB, "KiB")
    return f"{size / unit:.4g} {name}"


def print_table(title: str, head: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if not rows:
        return
    widths = [max(3, *map(len, column)) for column in zip(head, *rows)]
    print(f"\n### {title}\n")
    for row in (head, ["-" * width for width in widths], *rows):
        print("| " + " | ".join(c.ljust(w) for c, w in zip(row, widths)) + " |", flush=True)
