"""The grade sheets of Moodle and Canvas, given the headings of a plain sheet.

A producer here is one function and one line of `_PRODUCERS`. The function gives a heading for
each column, empty for those that are not read, or None if the table is not that producer's.
"""

import re
from collections.abc import Callable

from learnstream.formats.tables.cells import key
from learnstream.formats.tables.numbers import Numbers
from learnstream.formats.tables.table import Cells, Table

HEADINGS = ("Email address", "First name", "n correct", "n incorrect", "SIS Login ID")

_MOODLE_QUESTION = re.compile(r"Q\. ?(\d+) ?/ ?([\d.,]+)", re.IGNORECASE)
_CANVAS_QUESTION = re.compile(r"(\d+):")
_CANVAS_ASSIGNMENT = re.compile(r"(.+) \((\d+)\)")


def _moodle_quiz(table: Table) -> Cells | None:
    """The quiz's Grades report, whose question marks are already scaled to the grade."""
    questions = [_MOODLE_QUESTION.fullmatch(column) for column in table.columns]
    if not any(questions):
        return None
    names = {"completed": "taken_at"}
    student = next(filter(table.has, ("Email address", "Username", "ID number")), "student_id")
    names[key(student)] = "student_id"
    return [
        f"Q. {found[1]} /{found[2]}"
        if found
        else "Total"
        if name.startswith("grade/")
        else names.get(name, "")
        for found, name in zip(questions, table.keys, strict=True)
    ]


def _canvas_quiz(table: Table) -> Cells | None:
    """The Student Analysis: each question's column of answers, then one headed by its points."""
    if not table.has("n correct", "n incorrect", "submitted"):
        return None
    names = {"id": "student_id", "submitted": "taken_at", "attempt": "attempt", "score": "Total"}
    headings = [names.get(name, "") for name in table.keys]
    for place, column in enumerate(table.columns[:-1]):
        # A passage of text is listed as a question worth nothing.
        found = _CANVAS_QUESTION.match(column)
        if found and (points := Numbers(tuple, "point").number(table.columns[place + 1])):
            headings[place + 1] = f"{found[1]} /{points:f}"
    return headings


def _canvas_gradebook(table: Table) -> Cells | None:
    """The number in an assignment's heading is its id; a row below has the points possible."""
    if not table.has("Student", "ID", "SIS Login ID"):
        return None
    return [
        f"{found[1]} #{found[2]}"
        if (found := _CANVAS_ASSIGNMENT.fullmatch(column))
        else "student_id"
        if key(column) == "id"
        else ""
        for column in table.columns
    ]


_PRODUCERS: dict[str, Callable[[Table], Cells | None]] = {
    "Moodle quiz grades": _moodle_quiz,
    "Canvas student analysis": _canvas_quiz,
    "Canvas gradebook": _canvas_gradebook,
}


def producer_of(table: Table) -> tuple[str, Cells] | None:
    """The name of the export that the table is, and its plain headings."""
    found = ((name, headings(table)) for name, headings in _PRODUCERS.items())
    return next(((name, headings) for name, headings in found if headings), None)
