"""Tables with one row for each student: how they are opened, the roster, and attributes."""

from collections.abc import Collection
from typing import NamedTuple, TypeVar

from learnstream.formats.sources import Source, open_table
from learnstream.formats.summary import counted, listed, shown
from learnstream.formats.tables.cells import BLANKS, SUMMARY_ROWS, check_id, row_label
from learnstream.formats.tables.table import Table
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.reading import ReadSettings, RecordSettings

PERSONAL = frozenset(
    {"name", "studentname", "fullname", "firstname", "lastname", "surname", "forename"}
    | {"email", "emailaddress", "note", "notes", "comment", "comments", "remarks"}
    | {"dateofbirth", "birthdate", "birthday", "dob", "address", "phone", "phonenumber"}
    | {"parent", "parentname", "parentemail", "guardian"}
)
"""Columns that say who a student is, or hold free text. No model reads them."""

_ID_NAMES = ("Anon Student Id", "user_id", "student", "user", "id")
_EXAMPLES = 3

_Key = TypeVar("_Key")


def id_headings(settings: RecordSettings) -> list[str]:
    """The names that the column of student ids may have, the likeliest first."""
    if not isinstance(settings, ReadSettings):
        return ["student_id", *_ID_NAMES]
    as_in_logs = settings.mapping.get("student_id") or "student_id"
    return [settings.id_column] if settings.id_column else ["student_id", as_in_logs, *_ID_NAMES]


def find_students(table: Table, settings: RecordSettings) -> int:
    """The place of the table's student ids."""
    how = f"with {option('id_column')}" if isinstance(settings, ReadSettings) else "student_id"
    return table.need(*id_headings(settings), remedy=f"Name the column of student ids {how}")


def open_students(source: Source, settings: RecordSettings) -> tuple[Table, int]:
    """The table, and the place of its student ids."""
    table = open_table(source, id_headings(settings), settings.encoding)
    return table, find_students(table, settings)


class RosterSheet(NamedTuple):
    """Names by course and student id, where a course of None is every course; and groups."""

    names: dict[str | None, dict[str, str]]
    groups: dict[StudentKey, str]


def read_roster(source: Source, settings: RecordSettings) -> RosterSheet:
    """Each student's name, from `name` or from a first and a last name, and their group."""
    table, student = open_students(source, settings)
    parts = [table.find("first name", "forename", "given name")]
    parts.append(table.find("last name", "surname", "family name"))
    whole = table.find("name", "student name", "full name", "display name")
    if whole is None and table.find("student") not in (None, student):
        whole = table.find("student")
    places = [place for place in (parts if whole is None else [whole]) if place is not None]
    course, school, group = map(table.find, ("course", "school", "group"))
    if not places and group is None:
        raise table.lacks("'name' or 'group'")
    sheet = RosterSheet({}, {})
    for number, cells in table:
        name = " ".join(cells[at] for at in places).strip()
        own_course, own_school, own_group = (
            "" if at is None else cells[at] for at in (course, school, group)
        )
        if row_label(student_id := cells[student], cells) in SUMMARY_ROWS:
            continue
        try:
            if name:
                names = sheet.names.setdefault(own_course or None, {})
                _set_once(names, student_id, student_id, "name", name)
            if own_group:
                owner = own_course or settings.course or DEFAULT_COURSE, student_id
                # As in a log, a class is named after its school.
                named = f"{own_school}|{own_group}" if own_school else own_group
                _set_once(sheet.groups, owner, student_id, "group", named)
        except InputError as error:
            raise table.error(error, number) from None
    return sheet


def read_attribute(source: Source, column: str, settings: RecordSettings) -> dict[str, str]:
    """What one column says of each student, as text. A student with a blank is left out."""
    table, student = open_students(source, settings)
    place = table.need(column)
    found: dict[str, str] = {}
    for number, cells in table:
        is_total = row_label(cells[student], cells) in SUMMARY_ROWS
        if cells[place].casefold() not in BLANKS and not is_total:
            try:
                _set_once(found, cells[student], cells[student], column, cells[place])
            except InputError as error:
                raise table.error(error, number) from None
    return found


def _set_once(found: dict[_Key, str], owner: _Key, student_id: str, what: str, text: str) -> None:
    if not check_id(student_id):
        raise InputError("the student id is empty")
    if found.setdefault(owner, text) != text:
        raise InputError(f"this student has another {what} on a row above")


def overlap(what: str, listed_ids: Collection[str], logged_ids: Collection[str]) -> tuple[int, str]:
    """How many of a table's students are in the logs, and a sentence that says so."""
    strangers = [student for student in listed_ids if student not in logged_ids]
    shared = len(listed_ids) - len(strangers)
    sentence = (
        f"{shared:,} of the {counted(len(listed_ids), 'student')} of the {what} are among "
        f"the {len(logged_ids):,} in the logs"
    )
    others = [student for student in logged_ids if student not in listed_ids]
    if strangers and others and shared < len(listed_ids) / 2:
        ours, theirs = (listed(map(shown, ids[:_EXAMPLES])) for ids in (strangers, others))
        sentence += f" (ids must be equal as text: it has {ours}, and the logs have {theirs})"
    return shared, sentence
