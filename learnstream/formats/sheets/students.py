"""Tables with one row for each student: how they are opened, the roster, and attributes."""

from collections.abc import Callable, Collection

from learnstream.formats.sources import Source, open_table
from learnstream.formats.summary import counted, listed, shown
from learnstream.formats.tables.cells import BLANKS, check_id, key
from learnstream.formats.tables.table import Cells, Table
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.reading import ReadSettings, RecordSettings

SUMMARY_ROWS = frozenset(
    {"total", "totals", "sum", "average", "classaverage", "avg", "mean", "median", "overall"}
    | {"overallaverage", "groupaverage"}
)
PERSONAL = frozenset(
    {"name", "studentname", "fullname", "firstname", "lastname", "surname", "forename"}
    | {"email", "emailaddress", "note", "notes", "comment", "comments", "remarks"}
    | {"dateofbirth", "birthdate", "birthday", "dob", "address", "phone", "phonenumber"}
    | {"parent", "parentname", "parentemail", "guardian"}
)
"""Columns that say who a student is, or hold free text. No model reads them."""

_ID_NAMES = ("Anon Student Id", "user_id", "student", "user", "id")
_EXAMPLES = 3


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


def read_names(source: Source, settings: RecordSettings) -> dict[str, str]:
    """Each student's name, from `name` or from a first and a last name."""
    table, student = open_students(source, settings)
    parts = [table.find("first name", "forename", "given name")]
    parts.append(table.find("last name", "surname", "family name"))
    whole = table.find("name", "student name", "full name", "display name")
    if whole is None and table.find("student") not in (None, student):
        whole = table.find("student")
    places = [place for place in (parts if whole is None else [whole]) if place is not None]
    if not places:
        raise table.lacks("'name'")
    return _one_each(table, student, "name", lambda row: " ".join(row[at] for at in places).strip())


def read_attribute(source: Source, column: str, settings: RecordSettings) -> dict[str, str]:
    """What one column says of each student, as text. A student with a blank is left out."""
    table, student = open_students(source, settings)
    place = table.need(column)
    return _one_each(
        table, student, column, lambda row: "" if row[place].casefold() in BLANKS else row[place]
    )


def _one_each(table: Table, student: int, what: str, get: Callable[[Cells], str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for number, cells in table:
        if not (text := get(cells)) or key(cells[student]) in SUMMARY_ROWS:
            continue
        try:
            if not check_id(cells[student]):
                raise InputError("the student id is empty")
            if found.setdefault(cells[student], text) != text:
                raise InputError(f"{shown(cells[student])} has another {what} on a row above")
        except InputError as error:
            raise table.error(error, number) from None
    return found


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
