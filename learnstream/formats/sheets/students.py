"""Tables with one row for each student: profiles and post-tests."""

from collections.abc import Collection

from learnstream.formats.sources import Source, open_table
from learnstream.formats.summary import counted, listed, shown
from learnstream.formats.tables.table import Table
from learnstream.schemas.reading import ReadSettings

SUMMARY_ROWS = frozenset(
    {"total", "totals", "sum", "average", "classaverage", "avg", "mean", "median", "overall"}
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


def open_students(source: Source, settings: ReadSettings) -> tuple[Table, int]:
    """The table, and the place of its student ids."""
    as_in_logs = settings.mapping.get("student_id") or "student_id"
    names = [settings.id_column] if settings.id_column else ["student_id", as_in_logs, *_ID_NAMES]
    table = open_table(source, names, settings.encoding)
    return table, table.need(*names, remedy="Name the column of student ids with --id-column")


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
