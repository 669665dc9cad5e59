"""The figures of a run: as a table with their targets, and in the cells of the pages."""

import operator
import re
from collections.abc import Mapping
from pathlib import Path

from rich.table import Table

Figures = Mapping[str, float]
Targets = Mapping[str, tuple[str, float]]

_COMPARISONS = {">=": operator.ge, "<=": operator.le}
_ROW = re.compile(r"^\| `(\w+)` \|[^|]*\|", re.MULTILINE)


def missed(figures: Figures, targets: Targets) -> list[str]:
    return [
        name
        for name, (sign, bound) in targets.items()
        if name in figures and not _COMPARISONS[sign](figures[name], bound)
    ]


def table(figures: Figures, targets: Targets) -> Table:
    shown, misses = Table("figure", "measured", "target", ""), missed(figures, targets)
    for name, value in figures.items():
        target = " ".join(map(str, targets.get(name, ())))
        shown.add_row(
            name, _rounded(value), target, "MISSED" if name in misses else target and "met"
        )
    return shown


def fill(page: Path, figures: Figures) -> list[str]:
    """Write each figure into the table row that starts with its key. Returns the keys left."""
    text = page.read_text("utf-8")

    def filled(row: re.Match[str]) -> str:
        return f"| `{row[1]}` | {_rounded(figures[row[1]])} |" if row[1] in figures else row[0]

    page.write_text(_ROW.sub(filled, text), "utf-8")
    return [key for key in _ROW.findall(text) if key not in figures]


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
