"""Brightspace's attempt details, which repeat a question's score on a row for each option."""

from collections.abc import Iterator
from itertools import groupby

from learnstream.formats.layouts import native
from learnstream.formats.layouts.layout import Layout
from learnstream.formats.tables.table import Cells

HEADINGS = ("Username", "Attempt #", "Q #", "Answer Match", "Score", "Out Of")


def fits(layout: Layout) -> bool:
    return layout.table.has(*HEADINGS)


def lay_out(layout: Layout) -> None:
    table, score = layout.table, layout.cell("Score")
    parts = [layout.cell(name) for name in (*HEADINGS[:3], "Section #")]
    layout.name = "Brightspace attempt details"
    for name, column in zip(("student_id", "attempt", "item"), HEADINGS, strict=False):
        layout.take_id(name, column)
    layout.take("correct", "Score")
    layout.take("out_of", "Out Of")
    # A table that was read by mapping its columns keeps its ids.
    if "student_id" not in layout.mapping:
        layout.take("timestamp", "Attempt End")
    native.lay_out(layout)

    def questions() -> Iterator[tuple[int, Cells, Cells]]:
        for _, rows in groupby(table, lambda row: [part(row[1]) for part in parts]):
            (number, first), *others = rows
            if any(score(cells) != score(first) for _, cells in others):
                raise table.error("the rows of this question differ in their scores", number)
            yield number, first, []

    layout.unfold((), questions)
