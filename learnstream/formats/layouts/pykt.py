"""pyKT's sequence tables: a row for each stretch of one student's answers, as lists in cells."""

from collections.abc import Iterator

from learnstream.formats.layouts.layout import Layout
from learnstream.formats.tables.cells import SKILL_SEPARATOR
from learnstream.formats.tables.table import Cells, Table

HEADINGS = ("uid", "responses", "concepts", "questions")

_LISTS = ("questions", "concepts", "responses", "timestamps", "selectmasks", "is_repeat")
_PADDING = "-1"


def fits(layout: Layout) -> bool:
    table = layout.table
    return table.has("uid", "responses") and (table.has("concepts") or table.has("questions"))


def lay_out(layout: Layout) -> None:
    table = layout.table
    if table.has("qidxs"):
        raise table.error("pyKT's question files repeat each history many times; use test.csv")
    layout.name, layout.skill_separator = "pyKT", "_"
    layout.take_id("student_id", "uid")
    layout.unfold(("item", "skills", "correct", "timestamp"), lambda: _answers(table))


def _answers(table: Table) -> Iterator[tuple[int, Cells, Cells]]:
    """pyKT gives each further skill of an answer its own place, which may be in the next row."""
    last: tuple[int, Cells, Cells] | None = None
    places = [table.find(name) for name in _LISTS]
    for number, cells in table:
        lists = [[] if at is None else [p.strip() for p in cells[at].split(",")] for at in places]
        if len(lengths := set(map(len, lists)) - {0}) > 1:
            raise table.error("its lists differ in length", number)
        filled = (one or [""] * max(lengths) for one in lists)
        for item, skill, correct, time, mask, repeat in zip(*filled, strict=True):
            # A window's earlier places are masked, since rows above hold them already.
            if _PADDING in (correct, mask):
                continue
            if repeat == "1" and last and last[2][0] == item:
                last[2][1] += SKILL_SEPARATOR + skill
                continue
            if last:
                yield last
            # Its question-level files pad each list of skills too.
            skills = "_".join(part for part in skill.split("_") if part != _PADDING)
            last = (number, cells, [item, skills, correct, time])
    if last:
        yield last
