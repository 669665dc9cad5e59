"""A sheet with a row for each student and a column for each question, read as a log."""

import math
import re
from collections.abc import Iterator

from learnstream.formats.layouts.layout import Layout
from learnstream.formats.sheets import exports
from learnstream.formats.sheets.mark_columns import Doubt
from learnstream.formats.sheets.mark_sheet import MarkSheet
from learnstream.formats.summary import Summary, listed, shown
from learnstream.formats.tables.cells import key
from learnstream.formats.tables.table import Cells
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.reading import VALUES_PREFIX, SheetSettings

HEADINGS = exports.HEADINGS

_OF_A_LONG_LOG = ("item", "skills", "skill", "correct", "action", "type", "target", "values")
_NUMBERED = re.compile(r"\d")


def fits(layout: Layout) -> bool:
    """Without the option, only a known export or two or more numbered questions make a sheet."""
    table = layout.table
    if any(name in layout.getters or table.has(name) for name in ("correct", "action")):
        return False
    if layout.settings.question_columns or exports.producer_of(table):
        return True
    if any(map(table.has, _OF_A_LONG_LOG)) or layout.getters.keys() & set(_OF_A_LONG_LOG):
        return False
    if any(key(name).startswith(VALUES_PREFIX) for name in (*table.columns, *layout.mapping)):
        return False
    try:
        items = _sheet(layout, Summary()).items
    except InputError as error:
        return isinstance(error, Doubt)
    return len(items) > 1 and all(_NUMBERED.search(item.name) for item in items)


def lay_out(layout: Layout) -> None:
    sheet = _sheet(layout, layout.summary)
    if not sheet.items:
        raise layout.table.error(
            "it has totals, but no mark for each question; download Moodle's Grades report or a "
            "Google form's CSV, or give this file as a post-test"
        )
    _check_alike(sheet, layout)
    layout.summary.note(f"Columns read as marks: {listed((i.name for i in sheet.items), 30)}")
    layout.name = sheet.producer or "a column for each question"
    layout.table = sheet.table
    layout.compute("student_id", lambda cells: cells[sheet.student])
    layout.take("timestamp", "timestamp", "taken_at", "date")
    layout.take("course", "course")
    layout.take("group", "group")
    sittings, names = sheet.sittings(), {item.name for item in sheet.items}
    if shared := names & layout.summary.questions:
        layout.summary.note(
            f"Several sheets have the question {shown(min(shared))}, which was read as one item; "
            "if they are different quizzes, give each its own headings"
        )
    layout.summary.questions |= names

    def answers() -> Iterator[tuple[int, Cells, Cells]]:
        for number, cells in sheet.rows:
            # Taking a quiz again is no first attempt at its questions.
            attempt = sittings.get(number, 1)
            for order, item in enumerate(sheet.items, attempt * len(sheet.items)):
                try:
                    score = sheet.score(cells, item)
                except InputError as error:
                    raise sheet.table.error(error, number) from None
                yield number, cells, [item.name, score, str(order), str(attempt)]

    layout.unfold(("item", "correct", "order", "attempt"), answers)


def _check_alike(sheet: MarkSheet, layout: Layout) -> None:
    """With a pass mark, any column of numbers would pass for marks; and so would a total."""
    kinds = {key(_NUMBERED.split(item.name)[0]) for item in sheet.items}
    *others, top = sorted(most or math.nan for most in sheet.maxima.values())
    unscaled = layout.settings.pass_mark and None in sheet.maxima.values()
    doubtful = unscaled or (len(others) > 1 and math.isclose(top, sum(others)))
    if len(kinds) > 1 and doubtful and not (layout.settings.question_columns or sheet.producer):
        raise layout.table.error(
            f"not all of {listed(item.name for item in sheet.items)} may be marks; name those "
            f"that are with {option('question_columns')}"
        )


def _sheet(layout: Layout, summary: Summary) -> MarkSheet:
    chosen = SheetSettings(posttest_items=layout.settings.question_columns)
    return MarkSheet(
        layout.table, chosen, layout.settings, summary, "question_columns", taken=layout.used
    )
