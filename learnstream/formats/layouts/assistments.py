"""The ASSISTments data sets of 2009, 2012, 2015 and 2017."""

import re
from functools import cache

from learnstream.formats.layouts.layout import Getter, Layout
from learnstream.formats.tables.cells import BLANKS, SKILL_SEPARATOR
from learnstream.formats.tables.table import Cells

_2009 = ("order_id", "user_id", "problem_id", "correct")
_2012 = ("problem_log_id", "user_id", "problem_id", "correct")
_2015 = ("log_id", "user_id", "sequence_id", "correct")
_2017 = ("studentId", "problemId", "startTime", "correct", "skill")
HEADINGS = (*_2009, *_2012, *_2015, *_2017)

_LOG_IDS = ("order_id", "problem_log_id", "log_id", "action_num", "actionId")
_ZERO = re.compile(r"0([.,]0*)?(e[-+]?\d+)?|false", re.IGNORECASE)
_ID_LIST = re.compile(r"\d+([,_] ?\d+)+")


def fits(layout: Layout) -> bool:
    table = layout.table
    if table.has(*_2009):
        return table.has("skill_name") or table.has("skill_id")
    if table.has(*_2017):
        return table.has("original") and not layout.mapping.keys() & {"item", "timestamp"}
    # A table that was read by mapping its columns keeps that reading, and its ids.
    if "student_id" in layout.mapping:
        return False
    return table.has(*_2012) or (table.has(*_2015) and sum(map(bool, table.columns)) == len(_2015))


def lay_out(layout: Layout) -> None:
    layout.name, layout.skill_separator = "ASSISTments", SKILL_SEPARATOR
    layout.take_id("student_id", "user_id", "studentId")
    layout.take_id("item", "problem_id")
    layout.take("correct", "correct")
    layout.take_id("event_id", *_LOG_IDS)
    layout.take("order", *_LOG_IDS)
    layout.order_spans_files = True
    layout.take("timestamp", "timestamp", "start_time")
    layout.take_id("group", "student_class_id")
    if layout.table.has("problem_id"):
        layout.compute("skills", _skills(layout))
    else:
        layout.take_id("skills", "sequence_id")
    # Only the set of 2017 has a row for each try; the others have the first try alone.
    layout.leaves_attempts_open = not layout.table.has("user_id")
    if layout.table.has("original"):
        layout.compute("attempt", _scaffolding(layout))


def _scaffolding(layout: Layout) -> Getter:
    """Scaffolding leads a student through a problem just missed, so it is no first attempt."""
    original = layout.cell("original")

    def attempt(cells: Cells) -> str:
        if not _ZERO.fullmatch(original(cells)):
            return ""
        layout.summary.note("Scaffolding rows (`original` 0) count as later attempts")
        return "2"

    return attempt


def _skills(layout: Layout) -> Getter:
    """Each skill's name, or its id if no row names it. A row may list several: 5,6 or 5_6."""
    ids, names = layout.cell("skill_id"), layout.cell("skill_name", "skill")

    def paired(id_text: str, name: str) -> dict[str, str]:
        own = re.findall(r"\d+", id_text) if _ID_LIST.fullmatch(id_text) else [id_text]
        given = [part.strip() for part in name.split(",")] if len(own) > 1 else [name]
        given = given if len(given) == len(own) else [""] * len(own)
        return {one.removesuffix(".0"): text for one, text in zip(own, given, strict=True)}

    @cache
    def known() -> dict[str, str]:
        rows = dict.fromkeys((ids(cells), names(cells)) for _, cells in layout.table)
        return {one: name for row in rows for one, name in paired(*row).items() if _is_given(name)}

    @cache
    def skills(id_text: str, name: str) -> str:
        if not _is_given(id_text):
            return name
        pairs = paired(id_text, name).items()
        return SKILL_SEPARATOR.join(n if _is_given(n) else known().get(i, i) for i, n in pairs)

    return lambda cells: skills(ids(cells), names(cells))


def _is_given(text: str) -> bool:
    return text.casefold() not in BLANKS
