"""Cells as text, which they all become so that a table reads the same however it was saved."""

import json
import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import date

from learnstream.formats.summary import shown
from learnstream.schemas.errors import InputError

SKILL_SEPARATOR = "~~"
EXACT_WHOLE_NUMBERS = 2**53
BLANKS = frozenset(
    {"", "-", "--", "\u2013", "\u2014", ".", "na", "n/a", "nan", "nat", "null", "<na>", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
"""Ways to write no value, in a column of numbers, marks or dates. In an id they are just text."""
NO_ID = frozenset({"", "-", "NA", "N/A", "#N/A", "NaN", "nan", "NULL"})
"""What may stand in the id's place, in a row that is no student's."""
TOTALS = frozenset({"total", "totals", "grandtotal"})
SUMMARY_ROWS = TOTALS | {"sum", "avg", "mean", "median", "overall"}
SUMMARY_ROWS |= {"average", "classaverage", "groupaverage", "overallaverage"}

_ROUNDED_ID = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")
_NOT_IN_KEYS = re.compile(r"[\s_-]+")


def key(name: str) -> str:
    """A column's name, whatever its case and spacing: `Student ID` is `student_id`."""
    return _NOT_IN_KEYS.sub("", unicodedata.normalize("NFKC", name)).casefold()


def row_label(id_text: str, cells: Sequence[str]) -> str:
    """The key of a row's id; without one, of its first word, as in a row of averages."""
    words = (cell for cell in cells if cell[:1].isalpha() and cell not in NO_ID)
    # Ids that are numbers may have been added up too.
    is_no_id = id_text in NO_ID or (id_text[0].isdecimal() and key(cells[0]) in TOTALS)
    return key(next(words, "") if is_no_id else id_text).rstrip(":")


def as_word(text: str) -> str:
    """A word whose spelling does not matter, such as `Correct.`"""
    word = (text if text.isascii() else unicodedata.normalize("NFKC", text)).casefold()
    return word.removesuffix(".")


def plain(text: str) -> str:
    """Text as it looks: accents composed, and no-break spaces as spaces."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")


def as_text(cell: object) -> str:
    """A typed cell of a workbook, a frame or JSON."""
    if isinstance(cell, str):
        return plain(cell).strip()
    if cell is None:
        return ""
    if isinstance(cell, float):
        if math.isnan(cell):
            return ""
        if abs(cell) < EXACT_WHOLE_NUMBERS:
            return str(int(cell) if cell.is_integer() else float(cell))
        # The exponent shows that digits were lost, which matters in an id.
        return f"{cell:.16e}"
    if isinstance(cell, date):
        # A frame keeps a date as its midnight, and a date alone may stand for the whole day.
        return cell.isoformat().removesuffix("T00:00:00")
    if isinstance(cell, list | tuple):
        return SKILL_SEPARATOR.join(map(as_text, cell))
    if isinstance(cell, dict):
        return json.dumps(cell, default=str)
    if isinstance(cell, bytes):
        return as_text(cell.decode(errors="backslashreplace"))
    return as_text(cell.tolist()) if hasattr(cell, "tolist") else str(cell)


def check_id(text: str) -> str:
    """Refuse an id whose digits a spreadsheet rounded away, which would merge students."""
    if "+" in text and _ROUNDED_ID.fullmatch(text):
        raise InputError(f"the id {shown(text)} was rounded as a number; save its column as text")
    return text
