"""Knowledge-tracing sequences with no header, in three lines for each student or pyKT's six.

Three lines: the number of answers, their skills, their marks. Six lines: the student and that
number, then the items, skills, marks, times and durations, each NA where there are none.
"""

from collections.abc import Iterator
from itertools import islice

from learnstream.formats.layouts.layout import Layout
from learnstream.formats.tables.table import Cells, Table

HEADINGS = ()

_FIELDS = ("student_id", "item", "skills", "correct", "timestamp")
_MISSING = ["NA"]


def fits(layout: Layout) -> bool:
    lines = [cells for _, cells in islice(_lines(layout.table), 6)]
    if not lines or len(lines[0]) > 2 or not lines[0][-1].isdecimal():
        return False
    marks = lines[2:3] if len(lines[0]) == 1 else lines[3:4]
    return bool(marks) and set(marks[0]) <= {"0", "1"} and len(marks[0]) == int(lines[0][-1])


def lay_out(layout: Layout) -> None:
    table = layout.table
    layout.name, layout.skill_separator = "sequences", "_"
    layout.table = Table(table.name, [], table.grid)
    layout.unfold(_FIELDS, lambda: _answers(table))


def _lines(table: Table) -> Iterator[tuple[int, Cells]]:
    for number, cells in table.grid():
        if filled := max((place for place, cell in enumerate(cells, 1) if cell), default=0):
            yield number, cells[:filled]


def _answers(table: Table) -> Iterator[tuple[int, Cells, Cells]]:
    lines = _lines(table)
    for count, (number, (*named, length)) in enumerate(lines, 1):
        lists = [cells for _, cells in islice(lines, 5 if named else 2)]
        if len(lists) not in (2, 5) or {str(len(one)) for one in lists if one != _MISSING} != {
            length
        }:
            raise table.error("the lines below do not each hold this many answers", number)
        # The training and test files of a set both count their students from 1.
        student = named[0] if named else f"{table.stem}-{count}"
        columns = lists[:4] if named else [_MISSING, *lists, _MISSING]
        filled = ([""] * int(length) if one == _MISSING else one for one in columns)
        yield from ((number, [], [student, *answer]) for answer in zip(*filled, strict=True))
