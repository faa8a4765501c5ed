"""Draws docs/benchmarks.svg from the first table in docs/benchmarks.md that has a Ratio column."""

import math
import re
from html import escape
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).parent.parent / "docs/benchmarks.md"
CHART = PAGE.with_suffix(".svg")

WIDTH, TOP, ROW, BOTTOM = 840, 64, 42, 34
LEFT, RIGHT = 290, 170  # of the bars: room for the labels, and for the longest bar's figure

STYLE = """<style>
text { font: 13px system-ui, sans-serif; fill: #1b2028 }
.title { font-size: 16px; font-weight: bold }
.name { font-weight: bold }
.note { font-size: 12px; fill: #646d7a }
</style>"""


class Bar(NamedTuple):
    model: str
    stream: str
    peer: str
    ratio: float


def read_table(page: str) -> list[dict[str, str]]:
    table = next(table for table in re.findall(r"(?:^\|.*\n)+", page, re.MULTILINE) if "| Ratio |" in table)
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def read_bars(page: str) -> list[Bar]:
    bars: list[Bar] = []
    for row in read_table(page):
        label = re.sub(r"[`*]", "", row["Stream"])
        model, _, stream = label.partition(": " if ": " in label else ", ")
        ratio = float(row["Ratio"].strip("*x"))
        bars.append(Bar(bars[-1].model if model == "the same" else model, stream, row["Fastest peer"], ratio))
    return bars


def text(x: float, y: float, words: str, kind: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{kind}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(bars: list[Bar]) -> str:
    most = max(1, *(bar.ratio for bar in bars))
    unit, floor = (WIDTH - LEFT - RIGHT) / most, TOP + ROW * len(bars)
    mean = math.prod(bar.ratio for bar in bars) ** (1 / len(bars))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{floor + BOTTOM}">',
        STYLE,
        '<rect width="100%" height="100%" rx="8" fill="#fff"/>',
        text(16, 26, "Speed against the fastest peer on each stream", "title"),
        text(16, 45, f"Higher is better. The geometric mean is {mean:.1f}x.", "note"),
    ]
    for row, bar in enumerate(bars):
        y, length = TOP + ROW * row, bar.ratio * unit
        parts += [
            text(LEFT - 12, y + 17, bar.model, "name", "end"),
            text(LEFT - 12, y + 32, bar.stream, "note", "end"),
            f'<rect x="{LEFT}" y="{y + 9}" width="{length:.0f}" height="24" fill="#2f7de1"/>',
            text(LEFT + max(length, unit) + 8, y + 26, f"{bar.ratio:.2f}x", "name"),
            text(LEFT + max(length, unit) + 58, y + 26, bar.peer, "note"),
        ]
    parts += [
        f'<path d="M{LEFT + unit:.0f} {TOP}V{floor + 4}" stroke="#1b2028" stroke-dasharray="4 3"/>',
        text(LEFT + unit, floor + 20, "1x: as fast as the peer", "note", "middle"),
        "</svg>",
    ]
    return "\n".join(parts) + "\n"


if __name__ == "__main__":
    CHART.write_text(draw(read_bars(PAGE.read_text())))
