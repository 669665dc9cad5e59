"""A sheet of marks as teachers keep it: a row for each student, a column for each question."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from learnstream.formats.ids import microseconds
from learnstream.formats.marks import VERDICTS
from learnstream.formats.sheets.exports import producer_of
from learnstream.formats.sheets.mark_columns import Item, choose_columns, given_maxima
from learnstream.formats.sheets.students import SUMMARY_ROWS, find_students
from learnstream.formats.summary import Summary, shown
from learnstream.formats.tables.cells import BLANKS, as_word, key
from learnstream.formats.tables.dates import Dates
from learnstream.formats.tables.numbers import Numbers
from learnstream.formats.tables.table import Cells, Table
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.limits import MAX_MAGNITUDE
from learnstream.schemas.reading import ReadSettings, SheetSettings

_NO_MARK = BLANKS | {"absent", "abs", "excused", "ex", "missing", "none", "?"}
_NO_MARK |= {"requires grading", "not yet graded"}
_MAXIMUM_ROW = re.compile(
    r"max(imum)?\.?(marks?|points?|scores?)?|outof|(points|marks)(possible|available)|fullmarks"
)
_MARK_OUT_OF = re.compile(r"([\d.,]+) ?/ ?([\d.,]+)")
_PERCENTAGE = re.compile(r"%|percent|pct", re.IGNORECASE)
_ROUNDING = 1e-6


class MarkSheet:
    """Sorts a sheet's rows and columns, and reads its cells.

    `flag` is the setting that chooses the items, for messages. Columns in `taken` are no items.
    """

    def __init__(
        self,
        table: Table,
        sheet: SheetSettings,
        settings: ReadSettings,
        summary: Summary,
        flag: str,
        taken: Collection[int] = (),
    ) -> None:
        self._summary, self._flag = summary, flag
        self.producer, headings = producer_of(table) or ("", table.columns)
        chosen = settings.id_column or settings.mapping.get("student_id")
        if self.producer and not (chosen and (settings.id_column or table.has(chosen))):
            if "student_id" not in headings:
                raise table.lacks("of student ids", f"Name it with {option('id_column')}")
            self.student = headings.index("student_id")
        else:
            self.student = find_students(table, settings)
        headings = ["" if at in taken else name for at, name in enumerate(headings)]
        self.table = replace(table, columns=headings)
        self.rows: list[tuple[int, Cells]] = []
        self._maximum_row: tuple[int, Cells] | None = None
        self._sort_rows(table)
        self._numbers = Numbers(
            lambda: (cells[item.place] for _, cells in self.rows for item in self.items),
            settings.decimal,
        )
        columns = choose_columns(
            self.table, self.student, sheet.posttest_items, self._holds_marks, summary, flag
        )
        self.items: list[Item] = columns[0]
        self._total, self._taken_at = columns[1:]
        given = given_maxima(sheet.max_marks, self.items)
        self.maxima = {item: given.get(item.name) or self._maximum(item) for item in self.items}
        self._dates = Dates(
            lambda: (cells[self._taken_at or 0] for _, cells in self.rows), settings, summary.note
        )

    def sittings(self) -> dict[int, int]:
        """Which of its student's sittings each row with marks is, by the row's number."""
        attempt = self.table.find("attempt")
        taken, counts = {}, Counter[str]()
        for number, cells in sorted(self.rows, key=self._time_taken):
            if any(as_word(cells[item.place]) not in _NO_MARK for item in self.items):
                counts[cells[self.student]] += 1
                stated = None if attempt is None else self._numbers.number(cells[attempt])
                taken[number] = int(stated or counts[cells[self.student]])
        return taken

    def score(self, cells: Cells, item: Item) -> str:
        """A mark as a log would have it: a share, if the sheet says what it is out of."""
        text = cells[item.place]
        if as_word(text) in _NO_MARK:
            return ""
        return text if self.maxima[item] is None else f"{self.share(cells, item):.9f}"

    def total(self, cells: Cells, out_of: float | None = None) -> float | None:
        """Scaled to `out_of`, where the sheet says what it is out of itself."""
        if not (column := self._total) or (text := cells[column.place]).casefold() in _NO_MARK:
            return None
        total = self._number(text.rstrip("% "), self.table.columns[column.place])
        if not out_of:
            return total
        most = 100 if _PERCENTAGE.search(f"{column.name} {text}") else self._maximum(column)
        return round(total * out_of / most, 9) if most else total

    def _time_taken(self, row: tuple[int, Cells]) -> int:
        try:
            return microseconds(self.taken_at(row[1]))
        except InputError as error:
            raise self.table.error(error, row[0]) from None

    def _sort_rows(self, table: Table) -> None:
        for number, cells in table:
            # With a column of names, a row's label may stand there and the id be empty.
            names = (cell for cell in cells if cell[:1].isalpha())
            label = key(cells[self.student] or next(names, "")).rstrip(":")
            if self.producer:
                # Its ids are whole numbers or addresses, and pandas may save 12 as 12.0.
                cells[self.student] = cells[self.student].removesuffix(".0")
            # Max is also a name, so on its own it counts only where no student's row could be.
            if _MAXIMUM_ROW.fullmatch(label) and (label != "max" or self._is_maximum(cells)):
                self._maximum_row = self._maximum_row or (number, cells)
            elif label in SUMMARY_ROWS:
                self._summary.set_aside["rows of totals"] += 1
            elif cells[self.student]:
                self.rows.append((number, cells))
            elif self.producer:
                self._summary.set_aside["rows with no student id"] += 1
            else:
                raise table.error("the student id is empty", number)
        if self._maximum_row:
            self._summary.note(f"Row {self._maximum_row[0]} was read as the marks available")
        if not self.rows:
            raise table.error("it has no students")

    def _is_maximum(self, row: Cells) -> bool:
        ids = (cells[self.student] for _, cells in self.table if cells != row)
        names = [text for text in map(key, ids) if text.isalpha() and text not in SUMMARY_ROWS]
        return not row[self.student] or not names

    def _holds_marks(self, place: int) -> bool:
        """True of a column with any mark in it: a slip of the pen is then an error."""
        return any(
            as_word(text) in VERDICTS
            or re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+| ?%| ?/.+)?", text)
            for _, cells in self.rows
            if (text := cells[place]) not in BLANKS
        )

    def _maximum(self, item: Item) -> float | None:
        """From the header, a row of maximum marks, or marks written as 3/5."""
        if item.maximum:
            return item.maximum
        written = [(n, cells[item.place]) for n, cells in filter(None, [self._maximum_row])]
        fractions = ((n, _MARK_OUT_OF.fullmatch(cells[item.place])) for n, cells in self.rows)
        for number, text in (*written, *((n, found[2]) for n, found in fractions if found)):
            if text:
                maximum = self._numbers.number(text)
                if maximum is None or not 0 < maximum <= MAX_MAGNITUDE:
                    cause = (
                        f"the maximum {shown(text)} of {shown(item.name)} is not a number above 0"
                    )
                    raise self.table.error(cause, number)
                return maximum
        return None

    def share(self, cells: Cells, item: Item) -> float | None:
        """The mark as a share of the item's maximum; None if there is no mark."""
        text, maximum = cells[item.place], self.maxima[item]
        word = as_word(text)
        if word in _NO_MARK:
            return None
        if word in VERDICTS:
            return float(VERDICTS[word])
        mark = self._number(text, item.name)
        if (out_of := _MARK_OUT_OF.fullmatch(text)) and self._numbers.number(out_of[2]) != maximum:
            raise InputError(f"{shown(text)} under {shown(item.name)} is not out of {maximum:g}")
        share = mark if text.endswith("%") else mark / (maximum or 1)
        if not 0 <= share <= 1 + _ROUNDING:
            raise InputError(
                f"{shown(item.name)} has a mark of {text}, outside 0 to {maximum or 1:g}; give its "
                f"{option('max_marks')}, or if it is no item, choose the items with "
                f"{option(self._flag)}"
            )
        return min(share, 1.0)

    def _number(self, text: str, column: str) -> float:
        out_of = _MARK_OUT_OF.fullmatch(text)
        number = self._numbers.number(out_of[1] if out_of else text)
        if number is None or abs(number) > MAX_MAGNITUDE:
            raise InputError(
                f"{shown(text)} under {shown(column)} is not a mark; leave a missing mark empty, "
                f"or choose the items with {option(self._flag)}"
            )
        return number

    def taken_at(self, cells: Cells) -> datetime | None:
        text = "" if self._taken_at is None else cells[self._taken_at]
        return self._dates.of_a_test(text, "taken_at")
