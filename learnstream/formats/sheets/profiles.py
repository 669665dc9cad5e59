"""The `--profile` table: pre-test and survey answers, one column each."""

import re
from collections.abc import Iterator

from learnstream.formats.marks import VERDICTS, is_missing
from learnstream.formats.sheets.students import PERSONAL
from learnstream.formats.statements.fields import Fields
from learnstream.formats.summary import Summary, listed
from learnstream.formats.tables.cells import SUMMARY_ROWS, check_id, key, row_label
from learnstream.formats.tables.numbers import Numbers
from learnstream.formats.tables.table import Table
from learnstream.schemas.errors import InputError
from learnstream.schemas.reading import VALUES_PREFIX, ReadSettings

_NO_VALUES = PERSONAL | {"timestamp", "date", "takenat", "eventid", "unnamed:0"}
_MARKING_WORDS = ("correct", "incorrect", "right", "wrong")
_MARK = re.compile("|".join([r"[-+]?[\d.,]+ ?%?", "true|false", *_MARKING_WORDS]), re.IGNORECASE)


def profile_rows(
    table: Table, student: int, settings: ReadSettings, summary: Summary
) -> Iterator[tuple[int, Fields]]:
    """Each row's number and fields. An empty cell is left out."""
    own = {name: table.find(name) for name in ("course", "group")}
    unused = [name for name in table.columns if key(name) in _NO_VALUES - {table.keys[student]}]
    if unused:
        summary.note(f"Profile columns not used: {listed(unused)}")
    # A header that is all capitals says nothing of the case of its names.
    respell = str.lower if "".join(table.columns).isupper() else str
    places = {
        respell(name).removeprefix(VALUES_PREFIX): table.need(name)
        for place, name in sorted(enumerate(table.columns), key=lambda pair: pair[1])
        if name and name not in unused and place not in (student, *own.values())
    }
    numbers = Numbers(
        lambda: (cells[place] for _, cells in table for place in places.values()), settings.decimal
    )
    # In a column of text, such as a survey's, "none" is an answer.
    marked = {at for _, cells in table for at in places.values() if _MARK.fullmatch(cells[at])}
    for number, cells in table:
        if row_label(cells[student], cells) in SUMMARY_ROWS:
            summary.set_aside["rows of totals"] += 1
            continue
        try:
            if not check_id(cells[student]):
                raise InputError("the student id is empty")
            read = {
                name: _value(cells[place], numbers)
                for name, place in places.items()
                if not (place in marked and is_missing(cells[place]))
            }
        except InputError as error:
            raise table.error(error, number) from None
        values = {name: value for name, value in read.items() if value is not None}
        named = {name: cells[at] for name, at in own.items() if at is not None and cells[at]}
        if values or "group" in named:
            yield (
                number,
                {"type": "profile", "student_id": cells[student], "values": values} | named,
            )
        else:
            summary.set_aside["profiles with no value"] += 1


def _value(text: str, numbers: Numbers) -> float | str | None:
    word = text.casefold()
    return float(VERDICTS[word]) if word in _MARKING_WORDS else numbers.value(text)
