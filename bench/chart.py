"""The chart: a bar for each speed ratio, with its target."""

import math
from dataclasses import dataclass
from html import escape
from typing import Sequence

LABELS, BARS, MARGIN, ROW, TOP = 470, 330, 70, 24, 56
MET, MISSED, INK = "#2a7ab0", "#c8553d", "#333"
WIDEST = 4  # a longer bar is cut off, so that the others can be told apart


@dataclass
class Ratio:
    what: str
    value: float
    target: float


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def _line(x: float, top: float, bottom: float, colour: str, width: int) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def draw(ratios: Sequence[Ratio]) -> str:
    """As SVG."""
    most = min(WIDEST, math.ceil(max((max(r.value, r.target) for r in ratios), default=1)))
    step, bottom = BARS / most, TOP + ROW * len(ratios)
    width, height = LABELS + BARS + MARGIN, bottom + 12
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
             f'font-family="sans-serif" font-size="12" fill="{INK}">',
             f'<rect width="{width}" height="{height}" fill="#fff"/>',
             _text(width / 2, 20, "Fourwire's speed over the other's; a tick marks the target",
                   "middle")]
    for times in range(most + 1):
        x = LABELS + times * step
        parts += [_line(x, TOP - 4, bottom, "#ccc", 1), _text(x, TOP - 10, f"{times}x", "middle")]
    for number, ratio in enumerate(ratios):
        y, length = TOP + ROW * number, min(ratio.value, most) * step
        colour = MET if ratio.value >= ratio.target else MISSED
        parts += [_text(LABELS - 8, y + 15, ratio.what.replace("`", ""), "end"),
                  f'<rect x="{LABELS}" y="{y + 4}" width="{length:.1f}" height="14" '
                  f'fill="{colour}"/>',
                  _line(LABELS + ratio.target * step, y + 1, y + 21, INK, 2),
                  _text(LABELS + max(length, ratio.target * step) + 6, y + 15,
                        f"{ratio.value:.2f}x")]
    return "\n".join([*parts, "</svg>\n"])
