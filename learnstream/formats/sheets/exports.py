"""The grade sheets of known producers, given the headings of a plain sheet.

A producer here is one function and one line of `_PRODUCERS`. The function gives a heading for
each column, empty for those that are not read, or None if the table is not that producer's.
Headings become items, and so are part of event ids.
"""

import re
from collections.abc import Callable

from learnstream.formats.summary import shown
from learnstream.formats.tables.cells import key
from learnstream.formats.tables.numbers import Numbers
from learnstream.formats.tables.table import Cells, Table

HEADINGS = ("Email address", "First name", "n correct", "n incorrect", "SIS Login ID", "Username")
MOODLE_QUIZ, CANVAS_GRADEBOOK = "Moodle quiz report", "Canvas gradebook"

_MOODLE_QUESTION = re.compile(r"Q\. ?(.+?) ?/ ?([\d.,]+)", re.IGNORECASE)
_MOODLE_GRADE = re.compile(r"grade/.*|[^\d/]+/\d+[.,]\d\d")
_MOODLE_TRANSLATED = re.compile(r".+ /\d+[.,]\d\d")
_CANVAS_QUESTION = re.compile(r"(\d+):")
_CANVAS_ASSIGNMENT = re.compile(r"(.+) \((\d+)\)")
_OF_THE_ROW = "timestamp|date|taken.?at|attempt|course|group"


def _moodle_quiz(table: Table) -> Cells | None:
    """The Grades report, whose marks are scaled to the grade. The Responses report has none."""
    questions = [_MOODLE_QUESTION.fullmatch(column) for column in table.columns]
    at = next((at for at, name in enumerate(table.keys) if _MOODLE_GRADE.fullmatch(name)), None)
    totals, after = ({}, []) if at is None else ({table.keys[at]: "Total"}, table.columns[at + 1 :])
    is_english = any(name.startswith(("grade/", "marks/")) for name in totals)
    translated = after if not is_english and all(map(_MOODLE_TRANSLATED.fullmatch, after)) else []
    if not (any(questions) or translated or (totals and table.has("Response 1"))):
        return None
    student = next(filter(table.has, ("emailaddress", "username", "idnumber")), "studentid")
    names = totals | {key(name): name for name in translated}
    names |= {"completed": "taken_at", student: "student_id"}
    return [
        f"Q. {found[1]} /{found[2]}" if found else names.get(name, "")
        for found, name in zip(questions, table.keys, strict=True)
    ]


def _canvas_quiz(table: Table) -> Cells | None:
    """The Student Analysis: each question's column of answers, then one headed by its points."""
    if not table.has("n correct", "n incorrect", "submitted"):
        return None
    names = {"id": "student_id", "submitted": "taken_at", "attempt": "attempt", "score": "Total"}
    headings = [names.get(name, "") for name in table.keys]
    for place, column in enumerate(table.columns[:-1]):
        # A passage of text is a question worth nothing. pandas saves a second 1.0 as 1.0.1.
        found, worth = (
            _CANVAS_QUESTION.match(column),
            ".".join(table.columns[place + 1].split(".")[:2]),
        )
        if found and (points := Numbers(tuple, "point").number(worth)):
            headings[place + 1] = f"{found[1]} /{points:f}"
    return headings


def _canvas_gradebook(table: Table) -> Cells | None:
    """The number in an assignment's heading is its id; a row below has the points possible."""
    if not table.has("ID", "SIS Login ID") or not any(map(table.has, ("Student", "LastName"))):
        return None
    found = map(_CANVAS_ASSIGNMENT.fullmatch, table.columns)
    return [
        f"{one[1]} #{one[2]}" if one else "student_id" * (name == "id")
        for one, name in zip(found, table.keys, strict=True)
    ]


def _gradescope(table: Table) -> Cells | None:
    """One assignment's questions; or a course's assignments, each before its maximum."""
    if table.has("Total Score", "Max Points", "Submission ID"):
        return _only(table, r"total score|max points|.+ pts\)")
    names = [re.escape(name) for name in table.columns if table.has(f"{name} - Max Points")]
    is_export = any(names) and any("lateness" in name for name in table.keys)
    return _only(table, f"({'|'.join(names)})( - max points)?") if is_export else None


def _blackboard(table: Table) -> Cells | None:
    """A test's results by user, in which questions stand as each student met them."""
    if not table.has("Possible Points 1", "Auto Score 1"):
        return None
    for at, name in enumerate(table.columns):
        if re.fullmatch(r"Question \d+", name) and len({row[at] for _, row in table} - {""}) > 1:
            raise table.error(
                f"{shown(name)} differs between students; download the results by question and user"
            )
    return _only(table, r"(possible points|auto score) \d+")


def _google_forms(table: Table) -> Cells | None:
    """Its download has a score after each typed answer. Its linked sheet has only the total."""
    if any(name.endswith("[score]") for name in table.keys):
        return _only(table, r"total score|.*\[score\]")
    at = table.find("Score") if table.keys[:1] == ["timestamp"] else None
    return _only(table, "score") if at and any(" / " in row[at] for _, row in table) else None


def _only(table: Table, pattern: str) -> Cells:
    kept = re.compile(f"{pattern}|{_OF_THE_ROW}", re.IGNORECASE)
    return [name if kept.fullmatch(name) else "" for name in table.columns]


_PRODUCERS: dict[str, Callable[[Table], Cells | None]] = {
    MOODLE_QUIZ: _moodle_quiz,
    "Canvas student analysis": _canvas_quiz,
    CANVAS_GRADEBOOK: _canvas_gradebook,
    "Gradescope": _gradescope,
    "Blackboard results": _blackboard,
    "Google Forms": _google_forms,
}


def producer_of(table: Table) -> tuple[str, Cells] | None:
    """The name of the export that the table is, and its plain headings."""
    found = ((name, headings(table)) for name, headings in _PRODUCERS.items())
    return next(((name, headings) for name, headings in found if headings), None)


def overrides(table: Table) -> dict[int, int]:
    """For a column of Blackboard's own scores, the column in which a teacher replaces them."""
    autos = [(at, name) for at, name in enumerate(table.keys) if name.startswith("autoscore")]
    found = {at: table.find(name.replace("auto", "manual")) for at, name in autos}
    return {at: place for at, place in found.items() if place}
